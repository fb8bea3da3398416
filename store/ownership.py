"""Proof that a database and its blobs belong together, which every write transaction checks.

Whatever is inside the project's folder is moved and copied together. A part outside the folder is
shared by every copy of the project, so it records the fingerprint of the part that it belongs to.
The blobs record it in their file `owner`, and the database in its control row.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import sqlalchemy as sa

from cueline.store.blobs import Blobs
from cueline.store.database import Database
from cueline.store.disk import inode, is_within
from cueline.store.errors import ForeignError
from cueline.store.tables import control, versions

CLAIM = (
    "If this is a copy, give it a place of its own in config.yaml. If it replaces the original, "
    "stop that and run `cueline db claim`, or give `restore` the option --claim."
)
_OWNER = "owner"
_FIRST_VERSION = sa.select(versions.c.manifest, versions.c.created_at).filter_by(id=1)


class _Owner(NamedTuple):
    store: str = ""
    """The store's identity, which all its copies and backups share."""
    database: str = ""
    """The fingerprint of one database. Stores before format 0003 did not record it."""
    path: str = ""
    """That database's path within its project, if the blobs lay in the project too."""

    @classmethod
    def parse(cls, content: bytes) -> Self:
        return cls(*content.decode(errors="replace").splitlines()[:3])

    def to_bytes(self) -> bytes:
        return "".join(f"{line}\n" for line in self).encode()


class Ownership:
    def __init__(self, db: Database, blobs: Blobs, project_folder: Path) -> None:
        self._db, self._blobs, self._backend = db, blobs, blobs.backend
        self._project_folder = project_folder
        self._opened_in = db.file and inode(db.file.parent)
        self._bucket_is_proven = False

    def identity(self) -> str | None:
        """What all copies of this store have in common; None until it has a version."""
        return next((f"{key} {at:.3f}" for key, at in self._db.rows(_FIRST_VERSION)), None)

    def guard(self) -> None:
        """Raise unless the parts belong together. A bucket is checked once, as it may go down."""
        self._require_unmoved()
        if (identity := self.identity()) is None:
            return
        self.require_own_database()
        if not self._bucket_is_proven:
            owner = self.require_own_blobs(identity)
            if not owner.store:
                self._require_first_manifest(identity)
            if owner != (rightful := self._as_owner(identity)):
                self._backend.write(_OWNER, rightful.to_bytes())
            self._bucket_is_proven = self._backend.root is None
        if self._recorded_blobs() != self._backend.fingerprint():
            self._db.execute(control.update().values(blobs=self._backend.fingerprint()))

    def check(self) -> None:
        """Run the whole guard again, before work that does not begin with a transaction."""
        self._bucket_is_proven = False
        with self._db.write():
            pass

    def claim(self) -> None:
        """Record that this database and these blobs belong together, whatever they did before."""
        with self._db.write(guarded=False):
            identity = self.identity()
            assert identity is not None
            self.require_own_blobs(identity, claiming=True)
            self._backend.write(_OWNER, self._as_owner(identity).to_bytes())
            self._db.execute(control.update().values(blobs=self._backend.fingerprint()))

    def require_own_blobs(self, identity: str | None, claiming: bool = False) -> _Owner:
        """Raise if the blobs are another store's, or are shared with another copy of this one."""
        owner = _Owner()
        with suppress(FileNotFoundError):
            owner = _Owner.parse(self._backend.read(_OWNER))
        if owner.store not in ("", identity):
            raise ForeignError(
                f"{self._backend} holds the blobs of another store. Give store.blobs a place of "
                "its own, or empty it if that store is gone."
            )
        if claiming or not owner.database:
            return owner
        ours = self._as_owner(owner.store)
        if owner.database != ours.database and not (ours.path and ours.path == owner.path):
            raise ForeignError(
                f"The blobs in {self._backend} (store.blobs) belong to another copy of this "
                f"database, so nothing was changed. {CLAIM}"
            )
        return owner

    def require_own_database(self) -> None:
        allowed = (None, self._backend.fingerprint())
        if self.is_shared(self._db.file) and self._recorded_blobs() not in allowed:
            raise ForeignError(
                f"The database (store.url) keeps its blobs in another place than {self._backend}, "
                f"so nothing was changed. {CLAIM}"
            )

    def _require_unmoved(self) -> None:
        """An open database follows its file, while blobs would still go to the old path."""
        if self._db.file:
            found = inode(self._db.file.parent)
            if found != (opened_in := self._opened_in or found):
                raise ForeignError(
                    f"{self._db.file.parent} was moved or replaced while cueline had it open, so "
                    "nothing was changed. Start cueline again in the project's new place."
                )
            self._opened_in = opened_in

    def _require_first_manifest(self, identity: str) -> None:
        """Without an `owner` file, only this blob rules out a wrong path or an unmounted disk."""
        try:
            self._blobs.size(identity.split()[0])
        except FileNotFoundError:
            raise ForeignError(
                f"{self._backend} does not hold this store's blobs, so nothing was changed. Check "
                "store.blobs, or bring them back with `cueline restore BACKUP --blobs-only`."
            ) from None

    def _recorded_blobs(self) -> str | None:
        return self._db.rows(sa.select(control.c.blobs))[0].blobs

    def _as_owner(self, identity: str) -> _Owner:
        file, path = self._db.file, ""
        if file and not self.is_shared(file) and not self.is_shared(self._backend.root):
            path = ascii(str(file.resolve().relative_to(self._project_folder.resolve())))
        return _Owner(identity, self._db.fingerprint(), path)

    def is_shared(self, path: Path | None) -> bool:
        return path is None or not is_within(path, self._project_folder)
