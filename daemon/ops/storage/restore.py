"""Restoring a backup, either in full or only the blobs that a store has lost."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy.exc import DBAPIError

from cueline.daemon import config
from cueline.daemon.ops.project import Project, operator
from cueline.daemon.ops.storage.backup import copy_needed_blobs, opened
from cueline.daemon.progress import Progress, silent
from cueline.store import disk, replaced
from cueline.store.copying import copy_rows
from cueline.store.errors import CuelineError, DamagedError, ForeignError
from cueline.store.store import Store

_PATHS = {"stream": ("inbox", "processed", "rejected"), "serve": ("token_file",)}


def restore(
    config_file: Path,
    folder: Path,
    replace: bool = False,
    claim: bool = False,
    despite_damage: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Restore into the store that `config_file` names. Missing settings come from the backup."""
    with opened(folder) as copy:
        if faults := copy.db.faults():
            raise DamagedError(f"The backup's database is damaged: {faults[0]}")
        own = config.read(config_file) if config_file.exists() else {}
        layers = [_saved_settings(folder, own), own]
        settings = config.validated(config_file, *layers, config.environment())
        project = Project(config_file.absolute().parent, settings)
        store = project.store
        if any(disk.is_within(path, folder) for path in store.local_paths):
            raise CuelineError("That is the backup itself. Restore it into another folder.")
        occupied = _is_occupied(store, replace)
        in_project = not store.ownership.is_shared(store.blobs.backend.root)
        store.ownership.require_own_blobs(copy.ownership.identity(), claim or in_project)
        if occupied and not claim:
            with suppress(DBAPIError):  # A corrupt database cannot name its owner.
                store.ownership.require_own_database()
        if store.db.file:
            disk.make_private_folder(store.db.file.parent)
        if (lost := copy_needed_blobs(copy, store, copy, progress)) and not despite_damage:
            raise DamagedError(
                f"{len(lost):,} of the backup's blobs are damaged, so nothing was restored. "
                "--despite-damage restores the rest."
            )
        config_file.parent.mkdir(parents=True, exist_ok=True)
        config.write(config_file, config.validated(config_file, *layers))
        aside = replaced.set_aside(store) if occupied else None
        store.db.migrate()
        copy_rows(copy, store)
    store.ownership.claim()
    with suppress(ForeignError):  # The store is restored all the same, and `run` will say this.
        project.stream_folders.prepare(claim)
    project.token()
    live = store.versions.live().version
    store.events.add("restored", f"{operator()} restored a backup; version {live} is live.", live)
    return {"live": live, "versions": store.versions.count(), "replaced": aside and str(aside)}


def mend(project: Project, folder: Path, progress: Progress = silent) -> dict[str, Any]:
    """Copy missing and damaged blobs from a backup. No row changes."""
    store = project.store
    store.ownership.require_own_blobs(store.ownership.identity())
    with opened(folder) as copy:
        lost = copy_needed_blobs(copy, store, store, progress)
    store.events.add("mended", f"{operator()} mended blobs from a backup; {len(lost):,} stay lost.")
    return {"lost": lost}


def _saved_settings(folder: Path, own: config.Tree) -> config.Tree:
    """The backup's settings, without paths outside the project, which belong to the original."""
    file = folder / "config.yaml"
    saved = {}
    with suppress(config.ConfigError):  # It is missing, or was cut in the middle of a line.
        saved = config.read(file)
    if not _is_complete(saved):
        if _is_complete(own):
            return {}
        raise DamagedError(
            f"{file} is missing or cut short, so the project's settings are not known. Put the "
            "project's config.yaml in the folder that you restore to, and restore again."
        )
    for section, keys in _PATHS.items():
        for key in saved[section].keys() & keys:
            if not disk.is_within(folder / Path(saved[section][key]).expanduser(), folder):
                del saved[section][key]
    return saved | {"store": {}}


def _is_complete(settings: config.Tree) -> bool:
    """Detects a truncated file by the last key that every release with backups has written."""
    return "learn_from_requests" in (settings.get("serve") or {})


def _is_occupied(store: Store, replace: bool) -> bool:
    if store.db.file is None:
        if store.db.exists() and store.versions.count():
            raise CuelineError(
                "The database already holds a store. Name an empty one in store.url."
            )
        return False
    if not store.db.file.exists():
        return False
    if not replace:
        raise CuelineError(
            f"{store.db.file} exists. Give --replace to set it aside, or --blobs-only."
        )
    if store.db.is_open_elsewhere():
        raise CuelineError("A daemon or server has the store open. Stop it first.")
    return True
