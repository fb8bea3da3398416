"""The state of each camera and topic, which the daemon keeps for other processes to read."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, fields, replace

import sqlalchemy as sa

from cueline.store.database import Database
from cueline.store.records import SourceState, SourceStatus
from cueline.store.tables import sources
from cueline.store.text import storable

_STATUS = sa.select(*(sources.c[field.name] for field in fields(SourceStatus)))


class Sources:
    def __init__(self, db: Database) -> None:
        self._db = db

    def all(self) -> list[SourceStatus]:
        found = (SourceStatus(*row) for row in self._db.rows(_STATUS.order_by(sources.c.name)))
        return [replace(each, state=SourceState(each.state)) for each in found]

    def register(self, names: Collection[str]) -> None:
        """Make these the only sources, and mark them as connecting."""
        with self._db.write():
            self._db.execute(sources.delete().where(sources.c.name.not_in(names)))
            for name in set(names) - {each.name for each in self.all()}:
                row = asdict(SourceStatus(name))
                self._db.execute(sources.insert().values(**row, deliveries=[]))
            self._db.execute(sources.update().values(state=SourceState.CONNECTING, problem=None))

    def set_state(self, name: str, state: SourceState, problem: str | None = None) -> None:
        change = sources.update().values(state=state, problem=problem and storable(problem))
        self._db.execute(change.filter_by(name=name))

    def add(self, name: str, stored: int, rejected: int, dropped: int) -> None:
        counts = {"stored": stored, "rejected": rejected, "dropped": dropped}
        change = sources.update().values({key: sources.c[key] + n for key, n in counts.items()})
        change = change.values(last_at=self._db.now()) if stored else change
        self._db.execute(change.filter_by(name=name))

    def deliveries(self, name: str) -> list[str]:
        rows = self._db.rows(sa.select(sources.c.deliveries).filter_by(name=name))
        return rows[0].deliveries if rows else []

    def set_deliveries(self, name: str, deliveries: Sequence[str]) -> None:
        self._db.execute(sources.update().values(deliveries=deliveries).filter_by(name=name))
