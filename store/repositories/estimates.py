"""Estimates of accuracy, by domain and model. So a rollback finds those of the older model."""

from collections.abc import Collection
from dataclasses import asdict

import sqlalchemy as sa

from cueline.store.database import Database
from cueline.store.records import DomainEstimate
from cueline.store.tables import control, estimates

_ALL = sa.select(estimates).order_by(estimates.c.id)


class Estimates:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, estimate: DomainEstimate) -> None:
        """It replaces the model's last one, and any that belongs to no version."""
        outdated = (estimates.c.model == estimate.model) | estimates.c.version.is_(None)
        with self._db.write():
            self._db.execute(estimates.delete().filter_by(domain=estimate.domain).where(outdated))
            self._db.insert(estimates, **asdict(estimate))

    def latest(self) -> dict[float, DomainEstimate]:
        newest = sa.select(sa.func.max(estimates.c.id)).group_by(estimates.c.domain)
        rows = self._db.rows(_ALL.where(estimates.c.id.in_(newest)))
        return {row.domain: DomainEstimate(*row[1:]) for row in rows}

    def of_models(self, models: Collection[str]) -> dict[tuple[float, str], DomainEstimate]:
        rows = self._db.rows_in(_ALL, estimates.c.model, models)
        return {(row.domain, row.model): DomainEstimate(*row[1:]) for row in rows}

    def of_versions(self) -> dict[tuple[int, float], DomainEstimate]:
        rows = self._db.rows(_ALL.where(estimates.c.version.is_not(None)))
        return {(row.version, row.domain): DomainEstimate(*row[1:]) for row in rows}

    def alerts(self) -> set[float]:
        """The domains whose fall has been announced, and which have not recovered since."""
        return set(self._db.rows(sa.select(control.c.alerts))[0].alerts or ())

    def set_alerts(self, domains: Collection[float]) -> None:
        self._db.execute(control.update().values(alerts=sorted(domains)))
