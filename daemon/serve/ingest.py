"""Storing what /ingest and /label get, and predictions' samples if learning from requests."""

import logging
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from cueline.daemon.settings import Settings
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.ingest import ingest_together, needs_context, require_room
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec
from cueline.store.records import Receipt, Samples
from cueline.store.store import Store

if TYPE_CHECKING:
    from cueline.daemon.serve.uploads import Upload

log = logging.getLogger(__name__)
_FLUSH_SECONDS = 1.0
_MAX_WAITING_BYTES = 2**26


class Ingester:
    def __init__(self, store: Store, spec: Spec, settings: Settings) -> None:
        self._store = store
        self._spec = spec
        self._learns_from_requests = settings.serve.learn_from_requests
        self._retention, self._data = settings.retention, settings.data
        self._buffered: deque[Samples] = deque()
        self._waiting_bytes = 0

    def needs_context(self) -> bool:
        return needs_context(self._store, self._spec)

    def store(self, *parts: Samples) -> int:
        """Write the samples to disk, and return how many were new."""
        if parts[0].context is None and self.needs_context():
            raise BadInputError("This store needs a context. Send it along, or as ?context=VALUE.")
        require_room(self._store, self._retention)
        added = ingest_together(self._store, parts, Axis.of(self._spec), "HTTP")
        if added:
            self._store.events.add_once("ingested", "Samples are coming in over HTTP.")
        return added

    def label(self, upload: Upload) -> Receipt:
        from cueline.daemon.stream.labelling import take_labels  # The readers are slow to import.

        if self._spec.task_type.label_format == "boxes":
            raise BadInputError("Boxes come as a folder. Give that to `cueline label`.")
        require_room(self._store, self._retention)
        with upload.as_labels() as path:
            return take_labels(self._store, path, self._data, "An HTTP client")

    def buffer(self, samples: Samples) -> None:
        """Queue a prediction's samples for storing. They are dropped if the disk falls behind."""
        if self._learns_from_requests and self._waiting_bytes < _MAX_WAITING_BYTES:
            self._waiting_bytes += samples.x.nbytes
            self._buffered.append(samples)

    def flush_until(self, stop: threading.Event) -> None:
        while self._learns_from_requests:
            last = stop.wait(_FLUSH_SECONDS)
            parts = [self._buffered.popleft() for _ in range(len(self._buffered))]
            self._waiting_bytes = 0
            try:
                self._flush(parts)
            except Exception as error:  # The requests were answered, so only log it.
                log.error("Samples from predictions were not stored: %s", error)
            if last:
                return

    def _flush(self, parts: Sequence[Samples]) -> None:
        if with_context := [part for part in parts if part.context is not None]:
            self.store(*with_context)
        if without_context := [part for part in parts if part.context is None]:
            with suppress(BadInputError):  # A stream with contexts has no place for these.
                self.store(*without_context)
