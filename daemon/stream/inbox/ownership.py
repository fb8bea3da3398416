"""Proof that the folders from which cueline removes files belong to this database.

A relative path inside the project's folder is copied along with it. Any other path is shared with
every copy of the project, so that folder holds a hidden file with its database's fingerprint.
"""

from contextlib import suppress
from pathlib import Path

from cueline.store import disk
from cueline.store.errors import ForeignError
from cueline.store.ownership import CLAIM
from cueline.store.store import Store

_OWNER = ".cueline-owner"


class StreamFolders:
    def __init__(self, store: Store, project_folder: Path, inbox: Path, processed: Path) -> None:
        """The two paths are as the settings give them."""
        self._store, self._project_folder = store, project_folder
        self._configured = {"inbox": inbox.expanduser(), "processed": processed.expanduser()}

    def prepare(self, claiming: bool = False) -> None:
        """Create the folders that are missing, and raise if one is another database's."""
        for key, configured in self._configured.items():
            folder = self._project_folder / configured
            shared = configured.is_absolute() or not disk.is_within(folder, self._project_folder)
            if shared and not claiming:
                self._require_own(key, folder)
            if key == "inbox":  # Other users' programs may have to write there.
                folder.mkdir(parents=True, exist_ok=True)
            else:
                disk.make_private_folder(folder)
            if shared and _owner(folder) != (ours := self._store.db.fingerprint()):
                with disk.replacing(folder / _OWNER) as draft:
                    draft.write_text(ours, encoding="utf-8")

    def _require_own(self, key: str, folder: Path) -> None:
        if owner := _owner(folder):
            is_ours = owner == self._store.db.fingerprint()
        else:  # Another project's default folders have no owner's file.
            parent = folder.resolve().parent
            is_ours = parent == self._project_folder.resolve() or not _is_project(parent)
        if not is_ours:
            raise ForeignError(
                f"{folder} (stream.{key}) belongs to another project, or to another copy of this "
                f"one, so its files were left alone. {CLAIM}"
                + f" If that project is gone, delete {folder / _OWNER}."
                * bool(owner)
            )


def _owner(folder: Path) -> str | None:
    with suppress(FileNotFoundError):
        return (folder / _OWNER).read_text(encoding="utf-8")
    return None


def _is_project(folder: Path) -> bool:
    return (folder / "config.yaml").is_file() and (folder / "state").is_dir()
