"""One handle on the whole store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL

from cueline.store.blobs import Blobs
from cueline.store.control import Controls
from cueline.store.database import Database
from cueline.store.events import Events
from cueline.store.holds import Holds
from cueline.store.ledger import Ledger
from cueline.store.versions import Versions


class Store:
    def __init__(self, url: URL, blobs: Path) -> None:
        self.db = Database(url)
        self.blobs = Blobs(blobs)
        self.versions = Versions(self.db, self.blobs)
        self.ledger = Ledger(self.db, self.blobs)
        self.holds = Holds(self.db, self.ledger)
        self.events = Events(self.db)
        self.control = Controls(self.db, blobs / "trainer.lock")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make all changes inside it or none, with no other writer in between."""
        with self.db.write():
            yield
