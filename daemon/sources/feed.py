"""One source at work. A thread reads it and reconnects; another stores what it gave."""

import logging
import random
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from sqlalchemy.exc import DBAPIError

from cueline.daemon.sources.base import Message, Source
from cueline.daemon.sources.buffer import Buffer
from cueline.daemon.sources.recorder import Recorder
from cueline.daemon.sources.state import StateReporter
from cueline.daemon.sources.thinning import Thinning
from cueline.store.database import explain
from cueline.store.errors import CuelineError
from cueline.store.records import SourceState
from cueline.store.store import Store

log = logging.getLogger(__name__)
_MIN_BACKOFF, _MAX_BACKOFF = 1.0, 30.0
_RETRY_SECONDS = 2


class Feed:
    def __init__(
        self,
        name: str,
        source: Source,
        store: Store,
        recorder: Recorder,
        silence: float,
        on_samples: Callable[[str, Message], None],
    ) -> None:
        self._name, self._source, self._recorder = name, source, recorder
        self._silence, self._on_samples = silence, on_samples
        self._buffer, self._reporter = Buffer(), StateReporter(store, name)
        self._thinning = None if source.can_wait else Thinning(store)
        self._state = SourceState.CONNECTING
        self._read_problem = self._store_problem = ""
        self._last_new = time.monotonic()
        self._dropped = self._recorded_drops = 0

    def read_until(self, stop: threading.Event) -> None:
        backoff = _MIN_BACKOFF
        while not stop.is_set():
            began = time.monotonic()
            try:
                self._read(stop)
            except Exception as error:  # Whatever it was, the source must be tried again.
                self._state, self._read_problem = SourceState.FAILED, _explained(error)
            backoff = _MIN_BACKOFF if time.monotonic() - began > _MAX_BACKOFF else backoff
            stop.wait(backoff * random.uniform(0.5, 1))  # So that many do not return at once.
            backoff = min(2 * backoff, _MAX_BACKOFF)

    def store_until(self, stop: threading.Event) -> None:
        while True:
            if is_last := stop.is_set():
                self._buffer.close()
            try:
                self._store(self._buffer.batch(timeout=0.5))
            except Exception as error:  # The messages stay in the buffer, unacknowledged.
                self._store_problem = _explained(error)
                stop.wait(_RETRY_SECONDS)
            with suppress(CuelineError, DBAPIError):
                self._report()
            if is_last:
                return

    def _read(self, stop: threading.Event) -> None:
        with closing(self._source.read()) as messages:
            for message in messages:
                if self._state in (SourceState.CONNECTING, SourceState.FAILED):
                    self._state = SourceState.WAITING
                if stop.is_set():
                    return
                if message:
                    self._take(message)

    def _take(self, message: Message) -> None:
        if message.samples:
            self._on_samples(self._name, message)
            if self._thinning and self._thinning.repeats(message.samples.x):
                return
            self._state, self._last_new = SourceState.READING, time.monotonic()
        admitted = not self._thinning or self._thinning.admits()
        if not (admitted and self._buffer.put(message, self._source.can_wait)):
            self._dropped += not self._source.can_wait

    def _store(self, messages: list[Message]) -> None:
        if not messages:
            return
        dropped = self._dropped
        self._recorder.record(self._name, messages, dropped - self._recorded_drops)
        self._recorded_drops, self._store_problem = dropped, ""
        self._buffer.remove(len(messages))
        for message in messages:
            message.acknowledge()
        if self._thinning:
            self._thinning.update()

    def _report(self) -> None:
        is_overdue = time.monotonic() - self._last_new > self._silence
        state, problem = self._state, None
        if state is SourceState.FAILED or self._store_problem:
            state, problem = SourceState.FAILED, self._store_problem or self._read_problem
        elif is_overdue:
            what = "usable message" if self._source.can_wait else "new picture"
            state, problem = SourceState.SILENT, f"No {what} came for over {self._silence:g} s."
        self._reporter.report(state, problem, is_overdue)


def _explained(error: Exception) -> str:
    match error:
        case CuelineError() | DBAPIError():
            return explain(error)
        case OSError():
            return f"{error.strerror or error}."
    log.error("A source failed.", exc_info=error)
    return f"{type(error).__name__}; the log has the details."
