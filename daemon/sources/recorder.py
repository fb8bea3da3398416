"""Storing a source's messages, each of them once, and setting bad ones aside."""

import secrets
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from cueline.daemon.settings import RetentionSettings
from cueline.daemon.sources.base import MAX_WAITING, Message
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.inbox.arrivals import note_of
from cueline.daemon.stream.ingest import ingest_together, require_room
from cueline.daemon.text import printable
from cueline.store.disk import make_private_folder
from cueline.store.manifest import Spec
from cueline.store.store import Store

_MAX_KEPT, _MAX_KEPT_BYTES = 100, 2**22
"""A publisher's fault may last for months, so only the latest bad messages are kept."""
_KEPT = "message-*.bin"


class Recorder:
    def __init__(
        self, store: Store, spec: Spec, retention: RetentionSettings, rejected: Path
    ) -> None:
        self._store, self._axis = store, Axis.of(spec)
        self._retention, self._rejected = retention, rejected

    def record(self, name: str, messages: Sequence[Message], dropped: int) -> None:
        """One transaction, so that a message is known as delivered exactly if it is stored."""
        require_room(self._store, self._retention)
        with self._store.transaction():
            new = self._undelivered(name, messages)
            stored = self._ingest(name, new)
            if bad := [message for message in new if message.samples is None]:
                self._set_aside(name, bad)
            self._store.sources.add(name, stored, len(bad), dropped)

    def _undelivered(self, name: str, messages: Sequence[Message]) -> list[Message]:
        known, new = dict.fromkeys(self._store.sources.deliveries(name)), []
        for message in messages:
            if not (message.is_redelivery and message.delivery in known):
                new.append(message)
            if message.delivery:
                known.pop(message.delivery, None)
                known[message.delivery] = None
        if known:
            self._store.sources.set_deliveries(name, list(known)[-MAX_WAITING:])
        return new

    def _ingest(self, name: str, messages: Sequence[Message]) -> int:
        good, stored = [(each.samples, each.key) for each in messages if each.samples], 0
        for _, alike in groupby(good, lambda pair: pair[0].context is None):
            parts, keys = zip(*alike, strict=True)
            stored += ingest_together(self._store, parts, self._axis, name, keys=keys)
        return stored

    def _set_aside(self, name: str, messages: Sequence[Message]) -> None:
        make_private_folder(self._rejected)
        for message in messages[-_MAX_KEPT:]:
            stem = f"message-{message.received:%Y%m%dT%H%M%S.%f}Z-{secrets.token_hex(2)}"
            (path := self._rejected / f"{stem}.bin").write_bytes(message.content[:_MAX_KEPT_BYTES])
            reason = printable(f"A message on {message.topic}: {message.problem}")
            note_of(path).write_text(f"{reason}\n", encoding="utf-8")
        for old in sorted(self._rejected.glob(_KEPT))[:-_MAX_KEPT]:
            note_of(old).unlink(missing_ok=True)
            old.unlink(missing_ok=True)
        news = f"{name} sent a bad message. It is in {self._rejected}, beside the reason."
        self._store.events.add_once("rejected", printable(news))
