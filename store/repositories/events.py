"""What happened, in order."""

import time
from collections.abc import Collection

import sqlalchemy as sa

from cueline.store.database import Database
from cueline.store.records import Check, Event
from cueline.store.tables import events
from cueline.store.text import storable

_PROGRESS = ("increment", "steady")


class Events:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(
        self,
        kind: str,
        message: str,
        version: int | None = None,
        readings: dict[str, Check] | None = None,
    ) -> None:
        row = {"message": storable(message), "version": version, "readings": readings or {}}
        self._db.insert(events, at=time.time(), kind=kind, **row)

    def add_once(
        self,
        kind: str,
        message: str,
        again_after: Collection[str] = _PROGRESS,
        readings: dict[str, Check] | None = None,
    ) -> bool:
        """Add an event unless it repeats the last of its kind, with none of `again_after` since."""
        last = self.last_of([kind, *again_after])
        if is_new := last is None or (last.kind, last.message) != (kind, storable(message)):
            self.add(kind, message, readings=readings)
        return is_new

    def last_id(self) -> int:
        return max((event.id for event in self.latest(1)), default=0)

    def get(self, event: int) -> Event | None:
        if not 0 < event <= self.last_id():
            return None
        return next(
            (Event(*row) for row in self._db.rows(sa.select(events).filter_by(id=event))), None
        )

    def last_of(self, kinds: Collection[str]) -> Event | None:
        query = sa.select(events).where(events.c.kind.in_(kinds)).order_by(events.c.id.desc())
        return next((Event(*row) for row in self._db.rows(query.limit(1))), None)

    def of(self, kinds: Collection[str], after: int) -> list[Event]:
        query = sa.select(events).where(events.c.id > after, events.c.kind.in_(kinds))
        return [Event(*row) for row in self._db.rows(query.order_by(events.c.id))]

    def latest(
        self, limit: int | None = None, after: int = 0, but: Collection[str] = ()
    ) -> list[Event]:
        """The last `limit` events that follow event `after`, oldest first, `but` for some kinds."""
        query = sa.select(events).where(events.c.id > after, events.c.kind.not_in(but))
        query = query.order_by(events.c.id.desc())
        return [Event(*row) for row in reversed(self._db.rows(query.limit(limit)))]
