"""Connections and transactions."""

import sqlite3
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa

from cueline import migrations
from cueline.store import disk
from cueline.store.errors import CuelineError, NotFoundError
from cueline.store.tables import metadata

_BUSY_SECONDS = 60
_STALL_SECONDS = 45
_WRITE_LOCK = sa.func.hashtext(sa.func.current_schema() + ".cueline")
_MAX_PARAMETERS = 5_000
_MIN_SQLITE = (3, 35)
"""The first release that supports RETURNING."""
_OBJECT_IDS = sa.text(
    "SELECT oid, to_regclass('control')::oid FROM pg_database WHERE datname = current_database()"
)


class Database:
    def __init__(self, url: sa.URL) -> None:
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        remote = {} if self.file else _remote_options(url)
        self.engine = sa.create_engine(
            url, json_deserializer=orjson.loads, hide_parameters=True, **remote
        )
        self.guard: Callable[[], None] = lambda: None
        """Runs first in each transaction, and raises if nothing may be written."""
        self._open = threading.local()
        configure = _configure_sqlite if self.file else _require_utf8
        sa.event.listen(self.engine, "connect", configure, insert=True)

    @property
    def files(self) -> list[Path]:
        """SQLite's file and those of its journals that exist."""
        names = (f"{self.file}{end}" for end in ("", "-wal", "-shm") if self.file)
        return [path for path in map(Path, names) if path.exists()]

    def fingerprint(self) -> str:
        """A text that differs for a copy or a reloaded dump, but survives a failover."""
        if self.file:
            return f"sqlite {disk.inode(self.file.parent)} {self.file.name!a}"
        return "postgresql {} {}".format(*self.rows(_OBJECT_IDS)[0])

    def rows(self, query: sa.Executable) -> Sequence[sa.Row]:
        """Run one query; inside `write`, it sees that transaction."""
        if connection := getattr(self._open, "connection", None):
            return connection.execute(query).all()
        with self.engine.connect() as connection:
            return connection.execute(query).all()

    def rows_in(self, query: sa.Select, column: sa.Column, values: Iterable[Any]) -> list[sa.Row]:
        """Run a query on the rows whose `column` has one of `values`, however many those are."""
        queries = (query.where(column.in_(batch)) for batch in batches(list(values)))
        return [row for each in queries for row in self.rows(each)]

    def poll(self, query: sa.Select) -> Generator[Any]:
        """Yield the query's current value each time, on one connection to avoid the pool's cost."""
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
    def snapshot(self) -> Iterator[sa.Connection]:
        """A connection that sees the database as it was at one moment."""
        with self.engine.connect() as connection:
            isolated = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            connection.exec_driver_sql("BEGIN" if self.file else isolated)
            yield connection

    @contextmanager
    def write(self, patient: bool = False, guarded: bool = True) -> Iterator[sa.Connection]:
        """One transaction, which excludes all other writers. Nested calls join the outermost.

        Unless it is `patient`, PostgreSQL ends an idle transaction, as a frozen process would
        otherwise block all others.
        """
        if connection := getattr(self._open, "connection", None):
            yield connection
            return
        with self.engine.begin() as connection:
            if self.file:
                # A plain BEGIN fails at once when its read turns into a write.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                stall = 0 if patient else _STALL_SECONDS
                connection.exec_driver_sql(
                    f"SELECT set_config('idle_in_transaction_session_timeout', '{stall}s', true), "
                    f"set_config('lock_timeout', '{_BUSY_SECONDS}s', true)"
                )
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITE_LOCK)))
            self._open.connection = connection
            try:
                if guarded:
                    self.guard()
                yield connection
            finally:
                self._open.connection = None

    def insert(self, table: sa.Table, **values: Any) -> int:
        with self.write() as connection:
            return connection.execute(table.insert().returning(table.c.id), values).scalar_one()

    def insert_many(self, table: sa.Table, **columns: Sequence[Any]) -> None:
        """Insert through the driver, which avoids SQLAlchemy's cost for each row."""
        names = ", ".join(f'"{name}"' for name in columns)
        places = ", ".join(["?" if self.file else "%s"] * len(columns))
        with self.write() as connection:
            rows = list(zip(*columns.values(), strict=True))
            connection.exec_driver_sql(
                f"INSERT INTO {table.name} ({names}) VALUES ({places})", rows
            )

    def execute(self, statement: sa.Executable) -> int:
        """Run one change, and return how many rows it touched."""
        with self.write() as connection:
            return connection.execute(statement).rowcount

    def execute_in(
        self, change: sa.Update | sa.Delete, column: sa.Column, values: Iterable[Any]
    ) -> None:
        for batch in batches(list(values)):
            self.execute(change.where(column.in_(batch)))

    def migrate(self) -> None:
        """Create the tables, or bring them to this release's format."""
        if self.file and not self.file.exists():
            disk.make_private_folder(self.file.parent)
            self.file.touch(disk.PRIVATE_FILE)  # SQLite gives its journals the same permissions.
            self.rows(sa.text("PRAGMA journal_mode=WAL"))
        with self.write(guarded=False) as connection:
            migrations.upgrade(connection)

    def now(self) -> float:
        """The time by the database's clock, so that all machines agree on it."""
        if self.file:
            return time.time()
        return float(self.rows(sa.text("SELECT extract(epoch FROM clock_timestamp())"))[0][0])

    def size(self) -> int:
        if self.file:
            return self.file.stat().st_size
        sizes = (sa.func.pg_total_relation_size(name) for name in metadata.tables)
        return sum(self.rows(sa.select(*sizes))[0])

    def faults(self) -> list[str]:
        """What SQLite finds wrong with its own file. A PostgreSQL server looks after itself."""
        if not self.file:
            return []
        found = [text for (text,) in self.rows(sa.text("PRAGMA integrity_check")) if text != "ok"]
        strays = self.rows(sa.text("PRAGMA foreign_key_check"))
        return found + [
            f"Row {row[1]} of {row[0]} points to a missing row of {row[2]}." for row in strays[:100]
        ]

    def is_open_elsewhere(self) -> bool:
        """Whether another connection has the SQLite file open, and so blocks an exclusive lock."""
        assert self.file is not None
        self.engine.dispose()
        try:
            with closing(sqlite3.connect(self.file, timeout=0, isolation_level=None)) as connection:
                connection.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
        except sqlite3.DatabaseError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        return False

    def exists(self) -> bool:
        # Connecting to a missing SQLite file would create it.
        if self.file and not self.file.exists():
            return False
        return sa.inspect(self.engine).has_table("alembic_version")

    def known_format(self) -> str:
        """The store's format. Raise if there is no store, or a newer release wrote it."""
        if not self.exists():
            place = self.file or self.engine.url.set(query={})
            raise NotFoundError(
                f"There is no store at {place}. Create one with `cueline init DIR --source FILE`, "
                "or bring one back with `cueline restore BACKUP`."
            )
        found = self.rows(sa.text("SELECT version_num FROM alembic_version"))[0][0]
        if found not in migrations.FORMATS:
            raise CuelineError(
                f"The store has format {found}, from a newer release than this one, which reads "
                f"up to {migrations.HEAD}. Upgrade cueline."
            )
        return found

    def check(self) -> None:
        if (found := self.known_format()) != migrations.HEAD:
            raise CuelineError(
                f"The store has the older format {found}. Stop the daemon, keep a copy of the "
                "project's folder, and run `cueline db upgrade` in the original."
            )


def explain(error: Exception) -> str:
    """The error's message. A database's has the driver's text, but not the SQL statement."""
    if not isinstance(error, sa.exc.DBAPIError):
        return str(error)
    cause = str(error.orig).strip().partition("\n")[0].rstrip(".")
    ruined = getattr(error.orig, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB")
    return f"The database failed: {cause}." + " Use `cueline restore BACKUP --replace`." * ruined


def _remote_options(url: sa.URL) -> dict[str, Any]:
    """Engine options that detect a lost server, and reconnect when it is back."""
    timeouts = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
    unset = {key: value for key, value in timeouts.items() if key not in url.query}
    # Behind a pooler in transaction mode, a prepared statement is on another connection next time.
    return {"pool_pre_ping": True, "connect_args": unset | {"prepare_threshold": None}}


def batches[T](values: Sequence[T], size: int = _MAX_PARAMETERS) -> Iterator[Sequence[T]]:
    """Split `values` into parts. By default, a part is small enough for an IN clause."""
    for start in range(0, len(values), size):
        yield values[start : start + size]


def _require_utf8(connection: Any, _record: Any) -> None:
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        connection.close()
        raise CuelineError(
            f"The PostgreSQL database has the encoding {encoding}, but cueline needs UTF8. "
            "Create one with `createdb --encoding UTF8 --template template0 NAME`."
        )


def _configure_sqlite(connection: Any, _record: Any) -> None:
    if sqlite3.sqlite_version_info < _MIN_SQLITE:
        raise CuelineError(
            f"This Python has SQLite {sqlite3.sqlite_version}, but cueline needs 3.35 or later. "
            "Install it on a Python with a newer one (`uv tool install --managed-python .`), or "
            "name a PostgreSQL database in store.url."
        )
    connection.isolation_level = None  # `write` and `snapshot` issue BEGIN themselves.
    connection.execute(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA cache_size=-65536")  # In KiB; only a large ingest fills it.
    connection.execute("PRAGMA synchronous=FULL")
