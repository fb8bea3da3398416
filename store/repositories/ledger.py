"""The sample ledger: a row for every sample, with its inputs in a chunk among the blobs."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from cueline.store.blobs import Blobs
from cueline.store.database import Database
from cueline.store.records import Entries, Queue, Samples, State
from cueline.store.repositories.inventory import Inventory
from cueline.store.tables import chunks, control, samples

_ENTRIES = sa.select(samples.c.id, samples.c.context, samples.c.released)


class Ledger:
    def __init__(self, db: Database, blobs: Blobs, inventory: Inventory) -> None:
        self._inventory = inventory
        self._db = db
        self._blobs = blobs

    def ids(self, digests: Sequence[bytes]) -> np.ndarray:
        """The sample id of each digest, or 0 for one that the ledger has never seen."""
        query = sa.select(samples.c.digest, samples.c.id)
        known = dict(map(tuple, self._db.rows_in(query, samples.c.digest, digests)))
        return np.array([known.get(digest, 0) for digest in digests], np.int64)

    def unknown(self, digests: Sequence[bytes]) -> np.ndarray:
        return self.ids(digests) == 0

    def add(self, new: Samples, state: State, origin: str, **columns: Sequence[Any]) -> None:
        """Store one chunk; `columns` gives each sample's digest, context, domain and offset."""
        arrays = vars(replace(new, context=None, size=None))
        blob = self._blobs.put_arrays({k: v for k, v in arrays.items() if v is not None})
        with self._db.write() as connection:
            self._inventory.claim([blob])
            chunk = self._db.insert(chunks, blob=blob, origin=origin, received_at=time.time())
            shared = {"chunk": chunk, "state": state.value, "released": False}
            columns |= {name: [value] * len(new) for name, value in shared.items()}
            self._db.insert_many(samples, row=range(len(new)), **columns)
            if state is State.QUEUED:
                change = control.update().values(streamed=control.c.streamed + len(new))
                if new.context is not None:
                    change = change.values(has_context=True)
                connection.execute(change)

    def stream_has_context(self) -> bool:
        return self._db.rows(sa.select(control.c.has_context))[0].has_context

    def streamed(self) -> int:
        """How many stream samples were ever stored."""
        return self._db.rows(sa.select(control.c.streamed))[0].streamed

    def backlog(self) -> int:
        return self.count(State.QUEUED)

    def count(self, state: State) -> int:
        return self._db.rows(sa.select(sa.func.count()).where(samples.c.state == state))[0][0]

    def counts(self) -> dict[State, int]:
        return {state: self.count(state) for state in State}

    def queues(self, state: State = State.QUEUED) -> list[Queue]:
        offset = samples.c.offset
        query = (
            sa.select(samples.c.domain, sa.func.count(), sa.func.min(offset), sa.func.max(offset))
            .where(samples.c.state == state)
            .group_by(samples.c.domain)
        )
        return [Queue(*row) for row in self._db.rows(query)]

    def queued_since(self) -> float:
        """When the longest-waiting sample arrived; now, if none waits."""
        first = sa.select(sa.func.min(samples.c.chunk)).where(samples.c.state == State.QUEUED)
        query = sa.select(chunks.c.received_at).where(chunks.c.id == first.scalar_subquery())
        return min((row.received_at for row in self._db.rows(query)), default=time.time())

    def entries(self, state: State, domain: float | None = None) -> Entries:
        query = _ENTRIES.where(samples.c.state == state)
        if domain is not None:
            query = query.where(samples.c.domain == domain)
        return self._entries(query)

    def held_in(self, hold: int, limit: int | None = None) -> Entries:
        """The hold's oldest samples."""
        return self._entries(_ENTRIES.filter_by(hold=hold).order_by(samples.c.id).limit(limit))

    def last_steady(self, version: int, limit: int) -> Entries:
        """The latest samples that `version` was found to fit as it is."""
        # `|| ''` keeps SQLite on the version index, which is already in id order.
        query = _ENTRIES.where(samples.c.version == version, samples.c.state + "" == State.STEADY)
        return self._entries(query.order_by(samples.c.id.desc()).limit(limit))

    def load(self, ids: np.ndarray) -> Samples:
        """The inputs, contexts and (if all have them) labels of the given samples, in order."""
        columns = (samples.c.id, samples.c.row, samples.c.context, chunks.c.blob)
        by_blob = defaultdict(list)
        for entry in self._db.rows_in(sa.select(*columns).join(chunks), samples.c.id, ids.tolist()):
            by_blob[entry.blob].append(entry)
        parts = defaultdict(list)
        for blob, entries in by_blob.items():
            found, rows, contexts, _ = (np.array(column) for column in zip(*entries, strict=True))
            arrays = {name: array[rows] for name, array in self._blobs.get_arrays(blob).items()}
            for name, array in (arrays | {"id": found, "context": contexts}).items():
                parts[name].append(array)
        whole = {name: np.concatenate(arrays) for name, arrays in parts.items()}
        found = whole.pop("id")
        complete = {name: array for name, array in whole.items() if len(array) == len(found)}
        order = np.argsort(found)
        return Samples(**complete)[order[np.searchsorted(found, ids, sorter=order)]]

    def rows_of(self, chunk: int) -> list[tuple[int, str, float, bytes]]:
        """Each sample's row in the chunk, state, context and digest."""
        columns = (samples.c.row, samples.c.state, samples.c.context, samples.c.digest)
        return list(map(tuple, self._db.rows(sa.select(*columns).filter_by(chunk=chunk))))

    def queued_in(self, blob: str, domain: float) -> Entries:
        stored = samples.c.chunk.in_(sa.select(chunks.c.id).filter_by(blob=blob))
        return self._entries(_ENTRIES.filter_by(state=State.QUEUED, domain=domain).where(stored))

    def mark(self, ids: np.ndarray, state: State, **columns: int | None) -> None:
        change = samples.update().values(state=state, **columns)
        # Samples are stored in context order, so a window is mostly one run of ids.
        if len(ids) and np.ptp(ids) + 1 == len(np.unique(ids)):
            self._db.execute(change.where(samples.c.id.between(int(ids.min()), int(ids.max()))))
        else:
            self._db.execute_in(change, samples.c.id, ids.tolist())

    def _entries(self, query: sa.Select) -> Entries:
        rows = sorted(map(tuple, self._db.rows(query)))
        ids, contexts, released = zip(*rows, strict=True) if rows else ((), (), ())
        return Entries(np.array(ids, np.int64), np.array(contexts, float), np.array(released, bool))
