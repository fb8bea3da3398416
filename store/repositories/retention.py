"""What `gc` must keep (pins), and what it has deleted (thinned versions, expired samples)."""

from collections.abc import Collection, Mapping

import numpy as np
import sqlalchemy as sa

from cueline.store.database import Database
from cueline.store.records import State
from cueline.store.tables import chunks, labels, pins, samples, thinned

_CONSUMED = (State.LEARNT, State.PASSED_OVER, State.STEADY, State.DISCARDED)
_LAST_LABEL = sa.select(sa.func.max(labels.c.id)).correlate(None).scalar_subquery()
_KEPT_LABELS = 10_000
"""Late ground truth may label every sample, and must not keep them all."""


class Retention:
    def __init__(self, db: Database) -> None:
        self._db = db

    def pinned(self) -> set[int]:
        return {version for (version,) in self._db.rows(sa.select(pins))}

    def set_pinned(self, version: int, pinned: bool) -> None:
        with self._db.write():
            self._db.execute(pins.delete().filter_by(version=version))
            if pinned:
                self._db.execute(pins.insert().values(version=version))

    def thinned(self) -> set[int]:
        return {version for (version,) in self._db.rows(sa.select(thinned))}

    def thin(self, versions: Collection[int]) -> None:
        with self._db.write() as connection:
            if new := set(versions) - self.thinned():
                connection.execute(thinned.insert(), [{"version": version} for version in new])

    def unthin(self, version: int) -> None:
        self._db.execute(thinned.delete().filter_by(version=version))

    def chunks(self, after: int = 0) -> dict[int, str]:
        """The blob of each chunk that has not expired, oldest first."""
        query = sa.select(chunks.c.id, chunks.c.blob).where(~chunks.c.expired, chunks.c.id > after)
        return dict(map(tuple, self._db.rows(query.order_by(chunks.c.id))))

    def unconsumed_chunks(self) -> set[int]:
        """The chunks with a sample that is labelled, waiting or held, or was lately asked for."""
        states = [state for state in State if state not in (*_CONSUMED, State.EXPIRED)]
        query = sa.select(samples.c.chunk).where(samples.c.state.in_(states))
        asked = (
            sa.select(samples.c.chunk).join(labels).where(labels.c.id > _LAST_LABEL - _KEPT_LABELS)
        )
        return {chunk for (chunk,) in self._db.rows(query.union(asked))}

    def chunks_of(self, ids: np.ndarray) -> set[int]:
        query = sa.select(samples.c.chunk).distinct()
        return {chunk for (chunk,) in self._db.rows_in(query, samples.c.id, ids.tolist())}

    def expire(self, ids: Collection[int]) -> None:
        """The samples' rows stay, so that they never count as new again."""
        self._db.execute_in(chunks.update().values(expired=True), chunks.c.id, ids)
        self._db.execute_in(samples.update().values(state=State.EXPIRED), samples.c.chunk, ids)

    def consumed_in(self, chunk: int) -> dict[int, str]:
        """The state of each of the chunk's samples that has been consumed."""
        query = sa.select(samples.c.id, samples.c.state).filter_by(chunk=chunk)
        return {sample: state for sample, state in self._db.rows(query) if state in _CONSUMED}

    def unexpire(self, chunk: int, states: Mapping[int, str]) -> None:
        """Undo the expiry of a chunk. Samples get their `states` back, or else count as learnt."""
        self._db.execute(chunks.update().filter_by(id=chunk).values(expired=False))
        change = samples.update().filter_by(chunk=chunk)
        self._db.execute(change.values(state=State.LEARNT))
        for state in set(states.values()):
            ids = [sample for sample in states if states[sample] == state]
            self._db.execute_in(change.values(state=state), samples.c.id, ids)

    def unexpired(self, ids: np.ndarray) -> np.ndarray:
        """A mask of the samples whose inputs are still stored."""
        if not self._db.rows(sa.select(samples.c.id).filter_by(state=State.EXPIRED).limit(1)):
            return np.ones(len(ids), bool)
        query = sa.select(samples.c.id).where(samples.c.state + "" == State.EXPIRED)
        expired = [sample for (sample,) in self._db.rows_in(query, samples.c.id, ids.tolist())]
        return np.isin(ids, expired, invert=True)
