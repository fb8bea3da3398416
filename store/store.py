"""One handle on the whole store."""

from contextlib import AbstractContextManager
from pathlib import Path

from sqlalchemy import URL

from cueline.store.blob_backends import BlobBackend
from cueline.store.blobs import Blobs
from cueline.store.database import Database
from cueline.store.disk import free_bytes
from cueline.store.ownership import Ownership
from cueline.store.repositories.control import Controls
from cueline.store.repositories.estimates import Estimates
from cueline.store.repositories.events import Events
from cueline.store.repositories.headers import Headers
from cueline.store.repositories.holds import Holds
from cueline.store.repositories.inventory import Inventory
from cueline.store.repositories.labels import Labels
from cueline.store.repositories.ledger import Ledger
from cueline.store.repositories.retention import Retention
from cueline.store.repositories.sources import Sources
from cueline.store.repositories.stream import Stream
from cueline.store.repositories.versions import Versions


class Store:
    def __init__(
        self, url: URL, backend: BlobBackend, project_folder: Path, lease_seconds: float = 30
    ) -> None:
        self.db = Database(url)
        self.blobs = Blobs(backend)
        self.ownership = Ownership(self.db, self.blobs, project_folder)
        self.db.guard = self.ownership.guard
        self.headers = Headers(self.db)
        self.inventory = Inventory(self.db, self.blobs)
        self.retention = Retention(self.db)
        self.versions = Versions(self.db, self.blobs, self.inventory)
        self.ledger = Ledger(self.db, self.blobs, self.inventory)
        self.holds = Holds(self.db, self.ledger)
        self.stream = Stream(self.db)
        self.sources = Sources(self.db)
        self.labels = Labels(self.db)
        self.estimates = Estimates(self.db)
        self.events = Events(self.db)
        self.control = Controls(self.db, lease_seconds)

    def transaction(self, patient: bool = False) -> AbstractContextManager[object]:
        """Make all changes inside it or none, with no other writer in between."""
        return self.db.write(patient)

    @property
    def local_paths(self) -> list[Path]:
        return [path for path in (self.db.file, self.blobs.backend.root) if path]

    def size(self) -> int:
        return self.inventory.total() + self.db.size()

    def free_bytes(self) -> int | None:
        """The free space on the fullest local disk that the store uses; None if it uses none."""
        return min(map(free_bytes, self.local_paths), default=None)
