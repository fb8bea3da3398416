"""The column names of tables that have left the inbox, for loggers that continue them."""

import hashlib
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import sqlalchemy as sa

from cueline.store.database import Database
from cueline.store.tables import headers

_MAX_FILES = 10_000


class Headers:
    """Files are named by their path within the inbox."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, files: Iterable[Path]) -> dict[Path, Sequence[str]]:
        """The column names of those files that have any recorded."""
        paths, query = {_key(file): file for file in files}, sa.select(headers)
        return {paths[r.file]: r.names for r in self._db.rows_in(query, headers.c.file, paths)}

    def remember(self, names: Mapping[Path, Sequence[str]]) -> None:
        """Record each file's column names, and forget the least recently used files."""
        rows = [{"file": _key(f), "names": list(n), "at": time.time()} for f, n in names.items()]
        latest = sa.select(headers.c.file).order_by(headers.c.at.desc()).limit(_MAX_FILES)
        with self._db.write() as connection:
            connection.execute(headers.delete().filter_by(file=sa.bindparam("file")), rows)
            connection.execute(headers.insert(), rows)
            connection.execute(headers.delete().where(headers.c.file.not_in(latest)))


def _key(file: Path) -> bytes:
    """A path may be longer than an index allows, and need not be valid text."""
    return hashlib.sha256(os.fsencode(file)).digest()
