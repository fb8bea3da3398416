"""SQLite databases that `restore --replace` set aside. Each stays whole until it is deleted."""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from cueline.store.blobs import key_of
from cueline.store.store import Store

_PREFIX = "replaced-"


def set_aside(store: Store) -> Path:
    assert store.db.file is not None
    store.db.engine.dispose()
    prefix = f"{_PREFIX}{time.strftime('%Y%m%d')}-"
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=store.db.file.parent))
    for file in store.db.files:
        file.rename(folder / file.name)
    return folder


def blobs(store: Store) -> set[str]:
    """The keys of the blobs that this store's replaced databases may need."""
    if (file := store.db.file) is None:
        return set()
    databases = (folder / file.name for folder in file.parent.glob(f"{_PREFIX}*"))
    return {key for each in databases if each.is_file() for key in _keys(each, store)}


def _keys(database: Path, store: Store) -> list[str]:
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
            return [key for (key,) in connection.execute("SELECT key FROM inventory")]
    except sqlite3.DatabaseError:  # It may yet be repaired, and need any blob of its time.
        until = database.stat().st_ctime
        return [key_of(item.name) for item in store.blobs.items() if item.at <= until]
