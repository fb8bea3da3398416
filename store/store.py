"""One handle on the whole store."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL

from cueline.store.blobs import Blobs
from cueline.store.control import Controls
from cueline.store.database import Database
from cueline.store.errors import CuelineError
from cueline.store.events import Events
from cueline.store.holds import Holds
from cueline.store.inventory import Inventory
from cueline.store.ledger import Ledger
from cueline.store.retention import Retention
from cueline.store.shelves import Folder, Shelf, free_bytes
from cueline.store.versions import Versions

_OWNER = "owner"


class Store:
    def __init__(self, url: URL, shelf: Shelf, lease_seconds: float = 30) -> None:
        self.db = Database(url)
        self.blobs = Blobs(shelf)
        self.inventory = Inventory(self.db, self.blobs)
        self.retention = Retention(self.db)
        self.versions = Versions(self.db, self.blobs, self.inventory)
        self.ledger = Ledger(self.db, self.blobs, self.inventory)
        self.holds = Holds(self.db, self.ledger)
        self.events = Events(self.db)
        self.control = Controls(self.db, lease_seconds)

    @contextmanager
    def transaction(self, patient: bool = False) -> Iterator[None]:
        """Make all changes inside it or none, with no other writer in between."""
        with self.db.write(patient):
            yield

    @property
    def local_paths(self) -> list[Path]:
        shelf = self.blobs.shelf
        return [p for p in (self.db.file, shelf.root if isinstance(shelf, Folder) else None) if p]

    def size(self) -> int:
        return self.inventory.total() + self.db.size()

    def free_bytes(self) -> int | None:
        """On the fullest local disk that it uses; None if it uses none."""
        return min(map(free_bytes, self.local_paths), default=None)

    def identity(self) -> bytes:
        first = self.versions.get(1)
        return f"{first.manifest} {first.created_at:.3f}\n".encode()

    def require_own_shelf(self, identity: bytes | None) -> None:
        """Were two stores to share blobs, `gc` in one would delete the other's."""
        with suppress(FileNotFoundError):
            if self.blobs.shelf.read(_OWNER) != identity:
                raise CuelineError(
                    f"{self.blobs.shelf} holds the blobs of another store. Give store.blobs a "
                    "place of its own, or empty it if that store is gone."
                )

    def mark_shelf(self) -> None:
        self.require_own_shelf(identity := self.identity())
        self.blobs.shelf.write(_OWNER, identity)
