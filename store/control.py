"""The pause switch, and the lease that makes one process the trainer."""

import fcntl
import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import IO, Any

import sqlalchemy as sa

from cueline.store.database import Database
from cueline.store.errors import LeaseError
from cueline.store.records import Control
from cueline.store.tables import control

LEASE_SECONDS = 30
_VACANT = dict.fromkeys(["holder", "host", "pid", "expires_at", "address"])


class Controls:
    def __init__(self, db: Database, lock_file: Path) -> None:
        self._db = db
        self._lock_file = lock_file

    def get(self) -> Control:
        columns = (control.c[field.name] for field in fields(Control))
        return Control(*self._db.rows(sa.select(*columns))[0])

    def set_paused(self, paused: bool) -> None:
        self._db.execute(control.update().values(paused=paused))

    def trainer(self) -> Control | None:
        """The lease, if its holder is alive."""
        lease = self.get()
        if lease.expires_at is None:
            return None
        if lease.host != socket.gethostname():
            return lease if lease.expires_at > time.time() else None
        # The system drops a dead process's file lock, so a restart need not wait out the lease.
        with self._lock_file.open("a") as file:
            return None if _try_lock(file, fcntl.LOCK_SH) else lease

    @contextmanager
    def lease(self) -> Iterator[str]:
        """Become the trainer, and yield the token that its writes must show."""
        token = uuid.uuid4().hex
        with self._lock_file.open("a") as file:
            with self._db.write():
                if other := self.trainer():
                    raise LeaseError(
                        f"Another cueline (process {other.pid} on {other.host}) already trains "
                        "this store. Stop it first, or use `cueline serve` to serve beside it."
                    )
                fcntl.flock(file, fcntl.LOCK_EX)
                holder = {"holder": token, "host": socket.gethostname(), "pid": os.getpid()}
                self._db.execute(control.update().values(_VACANT | holder))
                self.renew(token)
            try:
                yield token
            finally:
                self._db.execute(control.update().filter_by(holder=token).values(_VACANT))

    def renew(self, token: str, **announced: Any) -> None:
        """Extend the lease, or raise if it has passed to another process."""
        change = control.update().filter_by(holder=token)
        if not self._db.execute(change.values(expires_at=time.time() + LEASE_SECONDS, **announced)):
            raise LeaseError("Another cueline has taken over this store.")


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
