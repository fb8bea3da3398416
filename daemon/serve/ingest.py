"""Samples that come over HTTP: ingested ones, and if the operator wants, those of predictions."""

import logging
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from cueline.daemon.settings import Settings
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.ingest import ingest_together, needs_context, require_room
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec
from cueline.store.records import Samples
from cueline.store.store import Store

log = logging.getLogger(__name__)
_FLUSH_SECONDS = 1.0
_MAX_WAITING_BYTES = 2**26


class Intake:
    def __init__(self, store: Store, spec: Spec, settings: Settings) -> None:
        self._store = store
        self._spec = spec
        self._overhears = settings.serve.learn_from_requests
        self._retention = settings.retention
        self._overheard: deque[Samples] = deque()
        self._waiting_bytes = 0

    def store(self, *parts: Samples) -> int:
        """Returns how many samples were new, once those are on disk."""
        if parts[0].context is None and needs_context(self._store, self._spec):
            raise BadInputError("This store needs a context. Send it along, or as ?context=VALUE.")
        require_room(self._store, self._retention)
        added = ingest_together(self._store, parts, Axis.of(self._spec), "HTTP")
        if added:
            self._store.events.add_once("ingested", "Samples are coming in over HTTP.")
        return added

    def overhear(self, samples: Samples) -> None:
        """A prediction never waits for the disk, so its samples are dropped if that lags."""
        if self._overhears and self._waiting_bytes < _MAX_WAITING_BYTES:
            self._waiting_bytes += samples.x.nbytes
            self._overheard.append(samples)

    def flush_until(self, stop: threading.Event) -> None:
        while self._overhears:
            last = stop.wait(_FLUSH_SECONDS)
            parts = [self._overheard.popleft() for _ in range(len(self._overheard))]
            self._waiting_bytes = 0
            try:
                self._flush(parts)
            except Exception as error:  # Whatever went wrong, the answers were given.
                log.error("Samples from predictions were not stored: %s", error)
            if last:
                return

    def _flush(self, parts: Sequence[Samples]) -> None:
        if placed := [part for part in parts if part.context is not None]:
            self.store(*placed)
        if unplaced := [part for part in parts if part.context is None]:
            with suppress(BadInputError):  # Routing by cue is fine, but gives nothing to order by.
                self.store(*unplaced)
