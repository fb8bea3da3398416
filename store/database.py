"""Connections and transactions."""

import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import orjson
import sqlalchemy as sa

from cueline import migrations
from cueline.store.errors import CuelineError, NotFoundError
from cueline.store.tables import control

T = TypeVar("T")
_BUSY_SECONDS = 60
_MOST_PARAMETERS = 5_000


class Database:
    def __init__(self, url: sa.URL) -> None:
        self.engine = sa.create_engine(url, json_deserializer=orjson.loads)
        self._open = threading.local()
        if self.engine.dialect.name == "sqlite":
            sa.event.listen(self.engine, "connect", _configure_sqlite)

    @property
    def file(self) -> Path | None:
        url = self.engine.url
        return Path(url.database or "") if url.get_backend_name() == "sqlite" else None

    def rows(self, query: sa.Executable) -> Sequence[sa.Row]:
        """Run one query; inside `write`, it sees that transaction."""
        if connection := getattr(self._open, "connection", None):
            return connection.execute(query).all()
        with self.engine.connect() as connection:
            return connection.execute(query).all()

    def poll(self, query: sa.Select) -> Generator[Any, None, None]:
        """The query's one value, afresh each time, without the cost of going through the pool."""
        text = str(query.compile(self.engine, compile_kwargs={"literal_binds": True}))
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            try:
                cursor = connection.connection.cursor()
                while True:
                    cursor.execute(text)
                    yield cursor.fetchall()[0][0]
            finally:
                connection.invalidate()  # The pool cannot know what state it is in.

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One transaction, with no other writer beside it. Nested calls join the outermost."""
        if connection := getattr(self._open, "connection", None):
            yield connection
            return
        with self.engine.begin() as connection:
            if self.file:
                # A plain BEGIN fails at once when its read turns into a write.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(control.c.id).with_for_update())
            self._open.connection = connection
            try:
                yield connection
            finally:
                self._open.connection = None

    def insert(self, table: sa.Table, **values: Any) -> int:
        with self.write() as connection:
            return connection.execute(table.insert().returning(table.c.id), values).scalar_one()

    def execute(self, statement: sa.Executable) -> int:
        """Run one change, and return how many rows it touched."""
        with self.write() as connection:
            return connection.execute(statement).rowcount

    def create(self) -> None:
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
        with self.engine.begin() as connection:
            if self.file:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            migrations.upgrade(connection)

    def exists(self) -> bool:
        # Connecting to a missing SQLite file would create it.
        if self.file and not self.file.exists():
            return False
        return sa.inspect(self.engine).has_table("alembic_version")

    def check(self) -> None:
        """Raise unless the database exists and has this release's format."""
        if not self.exists():
            raise NotFoundError(
                f"There is no store at {self.file or self.engine.url}. "
                "Create one with `cueline init DIR --source FILE`."
            )
        found = self.rows(sa.text("SELECT version_num FROM alembic_version"))[0][0]
        if found != migrations.HEAD:
            raise CuelineError(
                f"The store has format {found}, but this cueline reads {migrations.HEAD}. "
                "Upgrade cueline."
            )


def batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """Split the values of an IN clause, which every database limits."""
    for start in range(0, len(values), _MOST_PARAMETERS):
        yield values[start : start + _MOST_PARAMETERS]


def _configure_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = None  # We say BEGIN ourselves.
    connection.execute(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA synchronous=FULL")
