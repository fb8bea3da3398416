"""Samples set aside, grouped by domain and reason."""

import time
from collections.abc import Collection

import numpy as np
import sqlalchemy as sa

from cueline.store.database import Database, batches
from cueline.store.records import Check, Hold, HoldKind, State
from cueline.store.repositories.ledger import Ledger
from cueline.store.tables import holds, samples

_DECIDED = (State.HELD, State.LEARNT, State.PASSED_OVER, State.STEADY, State.TAUGHT)


class Holds:
    def __init__(self, db: Database, ledger: Ledger) -> None:
        self._db = db
        self._ledger = ledger

    def all(self) -> list[Hold]:
        offset = samples.c.offset
        extent = (sa.func.count(), sa.func.min(offset), sa.func.max(offset))
        query = sa.select(holds, *extent).join(samples).group_by(holds.c.id).order_by(holds.c.id)
        return [Hold(row[0], HoldKind(row[1]), *row[2:]) for row in self._db.rows(query)]

    def prevailing(self, kinds: Collection[HoldKind], latest: int) -> list[Hold]:
        """The holds of these kinds in whose range of context the stream is still being held.

        Of the last `latest` samples that were held or accepted there, at least `latest` / 2 must be
        in such holds. So a few odd samples do not count, nor do those of a day long past.
        """
        found = [hold for hold in self.all() if hold.kind in kinds]
        ids = {hold.id for hold in found}

        def prevails(hold: Hold) -> bool:
            query = sa.select(samples.c.hold).where(
                samples.c.state.in_(_DECIDED),
                samples.c.domain == hold.domain,
                samples.c.offset.between(hold.low, hold.high),
            )
            rows = self._db.rows(query.order_by(samples.c.id.desc()).limit(latest))
            return sum(row.hold in ids for row in rows) >= latest / 2

        return list(filter(prevails, found))

    def add(
        self,
        ids: np.ndarray,
        kind: HoldKind,
        domain: float,
        reason: str,
        gap: float | None = None,
        version: int | None = None,
        readings: dict[str, Check] | None = None,
    ) -> None:
        with self._db.write():
            hold = self._open(kind, domain, reason, gap)
            self._db.execute(holds.update().filter_by(id=hold).values(readings=readings or {}))
            self._ledger.mark(ids, State.HELD, hold=hold, version=version)

    def add_backlog(self, reason: str) -> int:
        return self._add_where(samples.c.state == State.QUEUED, reason)

    def add_behind(self, versions: Collection[int], reason: str) -> int:
        """Hold the samples that the given versions consumed."""
        consumed = samples.c.state.in_([State.LEARNT, State.PASSED_OVER])
        return sum(
            self._add_where(consumed & samples.c.version.in_(batch), reason)
            for batch in batches(list(versions))
        )

    def lift_behind(self, versions: Collection[int]) -> None:
        """Count as learnt again what was held behind versions that are back in use."""
        lift = samples.update().where(samples.c.state == State.HELD)
        self._db.execute_in(lift.values(state=State.LEARNT, hold=None), samples.c.version, versions)

    def requeue(self, hold: int, overrule: bool = False) -> int:
        """Return a hold's samples to the backlog; with `overrule`, the gate cannot hold them."""
        change = samples.update().values(state=State.QUEUED, hold=None, version=None)
        if overrule:
            change = change.values(released=True)
        return self._db.execute(change.where(samples.c.hold == hold))

    def discard(self, hold: int) -> int:
        change = samples.update().values(state=State.DISCARDED, hold=None)
        return self._db.execute(change.where(samples.c.hold == hold))

    def _add_where(self, which: sa.ColumnElement[bool], reason: str) -> int:
        held = 0
        with self._db.write():
            for (domain,) in self._db.rows(sa.select(samples.c.domain).where(which).distinct()):
                hold = self._open(HoldKind.ROLLBACK, domain, reason, None)
                change = samples.update().values(state=State.HELD, hold=hold)
                held += self._db.execute(change.where(which, samples.c.domain == domain))
        return held

    def _open(self, kind: HoldKind, domain: float, reason: str, gap: float | None) -> int:
        """The hold to add to: a long outage makes one for each domain, not one for each window."""
        fields = {"kind": kind.value, "domain": domain, "reason": reason}
        in_use = sa.exists().where(samples.c.hold == holds.c.id)
        query = sa.select(holds.c.id, holds.c.gap).filter_by(**fields).where(in_use)
        for hold, known_gap in self._db.rows(query):
            # Samples at gap zero are never retried, so they must not absorb some that would be.
            if bool(known_gap) == bool(gap):
                if gap and gap < known_gap:
                    self._db.execute(holds.update().where(holds.c.id == hold).values(gap=gap))
                return hold
        return self._db.insert(holds, **fields, gap=gap, at=time.time())
