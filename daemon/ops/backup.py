"""Backups. One is a folder that is itself a project: a config file, SQLite and blobs."""

import shutil
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL

from cueline.daemon import config
from cueline.daemon.ops.project import Project, operator
from cueline.daemon.ops.upgrade import upgrade
from cueline.daemon.progress import Progress, silent
from cueline.daemon.settings import StoreSettings, WebhookSettings
from cueline.store.copying import continues, copy_blobs, copy_rows
from cueline.store.errors import CuelineError, DamagedError, NotFoundError
from cueline.store.roots import Roots
from cueline.store.shelves import Folder, sync
from cueline.store.store import Store

_DATABASE, _BLOBS, _MARK = Path("state/cueline.db"), Path("state/blobs"), "BACKUP"
_NOTE = "A backup of a cueline store. `cueline restore` brings it back.\n"
_ATTEMPTS = 3


def backup(
    project: Project, folder: Path, despite_damage: bool = False, progress: Progress = silent
) -> dict[str, Any]:
    """An earlier backup in `folder` is brought up to date, and stays whole until that is done."""
    store, folder = project.store, folder.absolute()
    _prepare(project, folder)
    with tempfile.TemporaryDirectory(dir=folder / "state") as scratch:
        copy = _store(Path(scratch) / "cueline.db", folder)
        copy.db.migrate()
        needed = _copy_all(store, copy, despite_damage, progress)
        copy.mark_shelf()
        result = {"folder": str(folder), "live": copy.versions.live().version, "bytes": copy.size()}
        result["versions"] = copy.versions.count()
        copy.db.engine.dispose()
        # No URL goes along, as it may hold a password.
        local = {"store": StoreSettings(), "webhook": WebhookSettings()}
        portable = project.settings.model_copy(update=local)
        (folder / "config.yaml").write_text(config.render(portable), encoding="utf-8")
        _replace_database(Path(scratch) / "cueline.db", folder / _DATABASE)
    for item in list(copy.blobs.items()):
        if Path(item.name).name not in needed:
            copy.blobs.delete(item.name)
    store.events.add(
        "backup", f"{operator()} backed up version {result['live']} and all before it."
    )
    return result


def restore(
    config_file: Path,
    folder: Path,
    replace: bool = False,
    despite_damage: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Into the store that `config_file` names. Keys that it lacks are the backup's."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = _opened(folder, Path(scratch))
        saved: config.Tree = config.read(folder / "config.yaml") | {"store": {}}
        layers = [saved, config.read(config_file) if config_file.exists() else {}]
        settings = config.validated(config_file, *layers, config.environment())
        project = Project(config_file.absolute().parent, settings)
        store = project.store
        if any(path.resolve().is_relative_to(folder.resolve()) for path in store.local_paths):
            raise CuelineError("That is the backup itself. Restore it into another folder.")
        occupied = _is_occupied(store, replace)
        store.require_own_shelf(copy.identity())
        if (lost := _copy_blobs(copy, store, copy, progress)) and not despite_damage:
            raise DamagedError(
                f"{len(lost):,} of the backup's blobs are damaged, so nothing was restored. "
                "--despite-damage restores the rest."
            )
        aside = _set_aside(store) if occupied else None
        store.db.migrate()
        copy_rows(copy, store)
        copy.db.engine.dispose()
    store.mark_shelf()
    config_file.parent.mkdir(parents=True, exist_ok=True)
    config_file.write_text(config.render(config.validated(config_file, *layers)), encoding="utf-8")
    project.inbox.mkdir(parents=True, exist_ok=True)
    project.token()
    live = store.versions.live().version
    store.events.add("restored", f"{operator()} restored a backup; version {live} is live.", live)
    return {"live": live, "versions": store.versions.count(), "replaced": aside and str(aside)}


def mend(project: Project, folder: Path, progress: Progress = silent) -> dict[str, Any]:
    """Copy missing and damaged blobs from a backup. No row changes."""
    _require_backup(folder)
    store, copy = project.store, _store(folder / _DATABASE, folder)
    lost = _copy_blobs(copy, store, store, progress)
    store.events.add("mended", f"{operator()} mended blobs from a backup; {len(lost):,} stay lost.")
    return {"lost": lost}


def _copy_all(store: Store, copy: Store, despite_damage: bool, progress: Progress) -> set[str]:
    for _ in range(_ATTEMPTS):  # `gc` may remove a blob between the two steps.
        copy_rows(store, copy)
        if not (lost := _copy_blobs(store, copy, copy, progress)):
            break
    if lost and not despite_damage:
        raise DamagedError(
            f"{len(lost):,} blobs are damaged, so no backup was made. `cueline verify` lists them. "
            "If they cannot be mended, --despite-damage copies the rest."
        )
    return set(Roots(copy, lenient=True).counts)


def _copy_blobs(origin: Store, target: Store, rows: Store, progress: Progress) -> list[str]:
    """Those that `rows` points to. Manifests go first, as they name the others."""
    copy = partial(copy_blobs, origin, target, progress=partial(progress, "Copying blobs"))
    copy(set(rows.versions.manifest_keys().values()))
    return copy(set(Roots(rows, lenient=True).counts))


def _prepare(project: Project, folder: Path) -> None:
    for used in (project.inbox, *project.store.local_paths):
        if used.resolve().is_relative_to(folder.resolve()) or folder.resolve().is_relative_to(
            used.resolve()
        ):
            raise CuelineError(f"A backup in {folder} would overlap {used}. Name another folder.")
    if folder.exists() and not (folder / _MARK).exists() and any(folder.iterdir()):
        raise CuelineError(f"{folder} is neither empty nor a backup. Name a new folder.")
    if (folder / _DATABASE).exists():
        earlier = _store(folder / _DATABASE, folder)
        follows = continues(project.store, earlier)
        earlier.db.engine.dispose()
        if not follows:
            raise CuelineError(
                f"The backup in {folder} has history that this store lacks: it is of another "
                "project, or of a later state of this one. Name another folder."
            )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).write_text(_NOTE, encoding="utf-8")
    (folder / "state").mkdir(exist_ok=True)


def _store(database: Path, folder: Path) -> Store:
    return Store(URL.create("sqlite", database=str(database)), Folder(folder / _BLOBS))


def _require_backup(folder: Path) -> None:
    if not (folder / _DATABASE).is_file():
        raise NotFoundError(f"{folder} is not a finished backup: it has no {_DATABASE}.")


def _opened(folder: Path, scratch: Path) -> Store:
    """With a copy of its database, so that an older format is upgraded and the backup untouched."""
    _require_backup(folder)
    for file in _database_files(folder / _DATABASE):
        shutil.copy(file, scratch)
    copy = _store(scratch / _DATABASE.name, folder)
    upgrade(copy, mark=False)
    if faults := copy.db.faults():
        raise DamagedError(f"The backup's database is damaged: {faults[0]}")
    return copy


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


def _set_aside(store: Store) -> Path:
    assert store.db.file is not None
    store.db.engine.dispose()
    aside = Path(
        tempfile.mkdtemp(prefix=f"replaced-{time.strftime('%Y%m%d')}-", dir=store.db.file.parent)
    )
    for file in _database_files(store.db.file):
        file.rename(aside / file.name)
    return aside


def _replace_database(new: Path, old: Path) -> None:
    sync(new)
    for journal in _database_files(old)[1:]:
        journal.unlink()
    new.replace(old)
    sync(old.parent)


def _database_files(database: Path) -> list[Path]:
    return [path for end in ("", "-wal", "-shm") if (path := Path(f"{database}{end}")).exists()]
