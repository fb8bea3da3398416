"""The blobs that rows point to, with their sizes, so that the store's size is one query."""

import time
from collections.abc import Collection

import sqlalchemy as sa

from cueline.store.blobs import Blobs
from cueline.store.database import Database
from cueline.store.errors import ConflictError
from cueline.store.tables import chunks, inventory

_TOTAL = sa.select(sa.func.coalesce(sa.func.sum(inventory.c.size), 0))


class Inventory:
    def __init__(self, db: Database, blobs: Blobs) -> None:
        self._db = db
        self._blobs = blobs

    def claim(self, keys: Collection[str]) -> None:
        """Record blobs in the transaction that refers to them, whose lock keeps `gc` out."""
        try:
            self.add({key: (self._blobs.size(key), time.time()) for key in keys})
        except FileNotFoundError:
            raise ConflictError(
                "A blob was removed before its row was written. Try again."
            ) from None

    def add(self, found: dict[str, tuple[int, float]]) -> None:
        """Record the size and time of each key that is not recorded yet."""
        with self._db.write() as connection:
            if new := found.keys() - self.sizes(found).keys():
                rows = [{"key": key, "size": found[key][0], "at": found[key][1]} for key in new]
                connection.execute(inventory.insert(), rows)

    def copy_from(self, other: Inventory, keys: Collection[str]) -> None:
        rows = other._db.rows_in(sa.select(inventory), inventory.c.key, keys)
        self.add({key: (size, at) for key, size, at in rows})

    def weights_before(self, time: float) -> set[str]:
        """The blobs, other than those of samples, that were in use before `time`."""
        query = sa.select(inventory.c.key).where(inventory.c.at < time)
        return {key for (key,) in self._db.rows(query.except_(sa.select(chunks.c.blob)))}

    def remove(self, keys: Collection[str]) -> None:
        self._db.execute_in(inventory.delete(), inventory.c.key, keys)

    def sizes(self, keys: Collection[str] | None = None) -> dict[str, int]:
        query = sa.select(inventory.c.key, inventory.c.size)
        if keys is None:
            return dict(map(tuple, self._db.rows(query)))
        return dict(map(tuple, self._db.rows_in(query, inventory.c.key, keys)))

    def total(self, since: float = 0) -> int:
        return int(self._db.rows(_TOTAL.where(inventory.c.at >= since))[0][0])

    def total_of_samples(self) -> int:
        in_use = sa.select(chunks.c.blob).where(~chunks.c.expired)
        return int(self._db.rows(_TOTAL.where(inventory.c.key.in_(in_use)))[0][0])
