"""The pause switch, and the lease that makes one process the trainer."""

import fcntl
import os
import socket
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from typing import Any

import sqlalchemy as sa

from cueline.store.database import Database
from cueline.store.disk import copy_access
from cueline.store.errors import ForeignError, LeaseError
from cueline.store.records import Control
from cueline.store.tables import control

_VACANT = dict.fromkeys(["holder", "host", "pid", "expires_at", "address"])


class Controls:
    def __init__(self, db: Database, lease_seconds: float) -> None:
        self._db = db
        self.lease_seconds = lease_seconds

    def get(self) -> Control:
        columns = (control.c[field.name] for field in fields(Control))
        return Control(*self._db.rows(sa.select(*columns))[0])

    def set_paused(self, paused: bool) -> None:
        self._db.execute(control.update().values(paused=paused))

    def columns(self) -> list[str]:
        """The names that were last given to the inputs of a model whose source had none."""
        return self._db.rows(sa.select(control.c.input_names))[0].input_names or []

    def set_columns(self, names: list[str]) -> None:
        self._db.execute(control.update().values(input_names=names))

    def trainer(self) -> Control | None:
        """The lease, if its holder is alive."""
        lease = self.get()
        if lease.expires_at is None or lease.expires_at < self._db.now():
            return None
        # The system drops a dead process's file lock, so on SQLite a restart need not wait.
        with suppress(BlockingIOError), self._locked(fcntl.LOCK_EX | fcntl.LOCK_NB):
            return None if self._db.file else lease
        return lease

    @contextmanager
    def lease(self) -> Iterator[str]:
        """Become the trainer, and yield the token that its writes must show."""
        token = uuid.uuid4().hex
        self.require_vacant()  # First without the write lock, since a standby asks often.
        with ExitStack() as stack:
            with self._db.write():
                self.require_vacant()
                stack.enter_context(self._locked(fcntl.LOCK_SH))
                holder = {"holder": token, "host": socket.gethostname(), "pid": os.getpid()}
                self._db.execute(control.update().values(_VACANT | holder))
                self.renew(token)
            try:
                yield token
            finally:
                with suppress(sa.exc.DBAPIError, ForeignError):  # It then runs out by itself.
                    self._db.execute(control.update().filter_by(holder=token).values(_VACANT))

    def renew(self, token: str, **announced: Any) -> None:
        """Extend the lease, or raise if it has passed to another process."""
        with self._db.write():
            expires_at = self._db.now() + self.lease_seconds
            change = control.update().values(expires_at=expires_at, **announced)
            if not self._db.execute(change.filter_by(holder=token)):
                raise LeaseError("Another cueline has taken over this store.")

    def vacate(self) -> None:
        self._db.execute(control.update().values(_VACANT))

    def require_vacant(self) -> None:
        if other := self.trainer():
            wait = f" If it died, its lease ends within {self.lease_seconds:g} s."
            raise LeaseError(
                f"Another cueline (process {other.pid} on {other.host}) already trains this store. "
                f"Stop it first.{'' if self._db.file else wait}"
            )

    @contextmanager
    def _locked(self, mode: int) -> Iterator[None]:
        if self._db.file is None:
            yield
            return
        with (path := self._db.file.with_suffix(".lock")).open("a") as file:
            copy_access(self._db.file, path)
            fcntl.flock(file, mode)
            yield
