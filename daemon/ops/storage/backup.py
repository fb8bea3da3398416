"""Backups. A backup is itself a project folder, with a config file, SQLite and blobs."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL

from cueline.daemon import config
from cueline.daemon.ops.project import Project, operator
from cueline.daemon.ops.storage.upgrade import migrate
from cueline.daemon.progress import Progress, silent
from cueline.daemon.settings import Settings, StoreSettings
from cueline.store import disk
from cueline.store.blob_backends import LocalBackend
from cueline.store.copying import continues, copy_blobs, copy_rows, keep_what_gc_took
from cueline.store.errors import CuelineError, DamagedError, NotFoundError
from cueline.store.roots import Roots
from cueline.store.store import Store

_DATABASE, _BLOBS, _MARKER = Path("state/cueline.db"), Path("state/blobs"), "BACKUP"
_NOTE = "A backup of a cueline store. `cueline restore` brings it back.\n"
_ATTEMPTS = 3


def backup(
    project: Project, folder: Path, despite_damage: bool = False, progress: Progress = silent
) -> dict[str, Any]:
    """An earlier backup in `folder` is updated, and stays intact until the update is complete."""
    store, folder = project.store, folder.absolute()
    store.ownership.check()
    _prepare(project, folder)
    with ExitStack() as stack:
        earlier = stack.enter_context(opened(folder)) if (folder / _DATABASE).exists() else None
        if earlier and not continues(store, earlier):
            raise CuelineError(
                f"The backup in {folder} has history that this store lacks: it is of another "
                "project, or of a later state of this one. Name another folder."
            )
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder / "state")))
        copy = _store(scratch / _DATABASE.name, folder)
        copy.db.migrate()
        _copy_store(store, copy, despite_damage, progress)
        if earlier:
            keep_what_gc_took(copy, earlier)
        result = {"folder": str(folder), "live": copy.versions.live().version, "bytes": copy.size()}
        result["versions"] = copy.versions.count()
        copy.db.engine.dispose()
        config.write(folder / "config.yaml", _without_urls(project.settings))
        _replace_database(scratch / _DATABASE.name, folder)
    message = f"{operator()} backed up version {result['live']} and all before it."
    store.events.add("backup", message)
    return result


@contextmanager
def opened(folder: Path) -> Iterator[Store]:
    """Open a backup on a temporary copy of its database, which can be migrated safely."""
    if not (folder / _DATABASE).is_file():
        raise NotFoundError(f"{folder} is not a finished backup: it has no {_DATABASE}.")
    with tempfile.TemporaryDirectory() as scratch:
        for file in _store(folder / _DATABASE, folder).db.files:
            shutil.copyfile(file, Path(scratch) / file.name)
        copy = _store(Path(scratch) / _DATABASE.name, folder)
        try:
            migrate(copy)
            yield copy
        finally:
            copy.db.engine.dispose()


def copy_needed_blobs(origin: Store, target: Store, rows: Store, progress: Progress) -> list[str]:
    """Copy the blobs that the database of `rows` refers to, and return the keys of lost ones."""
    copy = partial(copy_blobs, origin, target, progress=partial(progress, "Copying blobs"))
    target.blobs.backend.create()
    copy(set(rows.versions.manifest_keys().values()))  # Manifests name the other blobs.
    return copy(set(Roots(rows).counts))


def _without_urls(settings: Settings) -> Settings:
    """The store's may hold a password too."""
    return settings.without_addresses().model_copy(update={"store": StoreSettings()})


def _copy_store(store: Store, copy: Store, despite_damage: bool, progress: Progress) -> None:
    for _ in range(_ATTEMPTS):  # `gc` may remove a blob between the two steps.
        copy_rows(store, copy)
        if not (lost := copy_needed_blobs(store, copy, copy, progress)):
            return
    if not despite_damage:
        raise DamagedError(
            f"{len(lost):,} blobs are damaged, so no backup was made. `cueline verify` lists them. "
            "If they cannot be mended, --despite-damage copies the rest."
        )


def _prepare(project: Project, folder: Path) -> None:
    processed = project.path(project.settings.stream.processed)
    for used in (project.inbox, processed, *project.store.local_paths):
        if disk.is_within(used, folder) or disk.is_within(folder, used):
            raise CuelineError(f"A backup in {folder} would overlap {used}. Name another folder.")
    if folder.exists() and not (folder / _MARKER).exists() and any(folder.iterdir()):
        raise CuelineError(f"{folder} is neither empty nor a backup. Name a new folder.")
    disk.make_private_folder(folder)
    if not (folder / _MARKER).exists():
        (folder / _MARKER).write_text(_NOTE, encoding="utf-8")
    disk.make_private_folder(folder / "state")
    disk.shut_out_others(folder)


def _store(database: Path, folder: Path) -> Store:
    url = URL.create("sqlite", database=str(database))
    return Store(url, LocalBackend(folder / _BLOBS), folder)


def _replace_database(new: Path, folder: Path) -> None:
    disk.sync(new)
    for journal in _store(folder / _DATABASE, folder).db.files[1:]:
        journal.unlink()
    new.replace(folder / _DATABASE)
    disk.sync(folder / _DATABASE.parent)
