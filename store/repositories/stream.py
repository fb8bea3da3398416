"""Where the stream has been and is now, and the files that its images came from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from cueline.store.columns import Columns
from cueline.store.database import Database
from cueline.store.records import DRIFT_HOLDS, State
from cueline.store.tables import holds, samples
from cueline.store.text import storable

_STATES = (State.QUEUED, State.LEARNT, State.PASSED_OVER, State.STEADY, State.HELD)
_NOT_STREAM = (State.SOURCE, State.PROBE)


@dataclass(frozen=True)
class Recent(Columns):
    id: np.ndarray
    held: np.ndarray


class Stream:
    def __init__(self, db: Database) -> None:
        self._db = db

    def recent(self, domain: float, limit: int) -> Recent:
        """The domain's latest samples, oldest first, without those that are garbage or damaged."""
        query = (
            sa.select(samples.c.id, samples.c.state == State.HELD)
            .outerjoin(holds)
            .where(samples.c.state.in_(_STATES), samples.c.domain == domain)
            .where((samples.c.state != State.HELD) | holds.c.kind.in_(DRIFT_HOLDS))
        )
        rows = self._db.rows(query.order_by(samples.c.id.desc()).limit(limit))[::-1]
        ids, held = np.array(list(map(tuple, rows)), np.int64).reshape(-1, 2).T
        return Recent(ids, held.astype(bool))

    def last_ids(self, after: int = 0) -> dict[float, int]:
        """The id of the newest sample in each domain that has one after `after`."""
        query = sa.select(samples.c.domain, sa.func.max(samples.c.id))
        query = query.where(samples.c.id > after, samples.c.state.not_in(_NOT_STREAM))
        return dict(map(tuple, self._db.rows(query.group_by(samples.c.domain))))

    def current_domain(self) -> float | None:
        """That of the newest sample."""
        query = sa.select(samples.c.domain).where((samples.c.state + "").in_(_STATES))
        rows = self._db.rows(query.order_by(samples.c.id.desc()).limit(1))
        return rows[0].domain if rows else None

    def has(self, ids: np.ndarray) -> bool:
        """Whether all are samples of the stream whose inputs are still stored."""
        query = sa.select(samples.c.id).where((samples.c.state + "").in_(_STATES))
        return len(self._db.rows_in(query, samples.c.id, set(ids.tolist()))) == len(ids)

    def original(self, sample: int) -> str | None:
        return self._db.rows(sa.select(samples.c.original).filter_by(id=sample))[0].original

    def set_originals(self, paths: Mapping[int, str]) -> None:
        change = samples.update().where(samples.c.id == sa.bindparam("sample"))
        rows = [{"sample": sample, "original": storable(path)} for sample, path in paths.items()]
        with self._db.write() as connection:
            connection.execute(change, rows)
