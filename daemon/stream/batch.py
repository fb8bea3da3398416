"""Queueing the samples of many files at once, since each write to the store waits for the disk."""

from pathlib import Path

from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.ingest import ingest_together, needs_context
from cueline.daemon.stream.read import arrays
from cueline.daemon.stream.read.errors import quoted
from cueline.daemon.stream.read.imagery import image_sets, video
from cueline.daemon.stream.validate import BadInputError
from cueline.daemon.text import printable
from cueline.store.errors import CuelineError
from cueline.store.manifest import Spec
from cueline.store.records import Samples
from cueline.store.store import Store

_MAX_FILES = 2_000
_MAX_BYTES = 2**25


class NoContextError(BadInputError):
    pass


class Batch:
    def __init__(self, store: Store, spec: Spec) -> None:
        self._store, self._spec = store, spec
        self._names: list[str] = []
        self._parts: list[Samples] = []
        self._bytes = 0

    def takes(self, samples: Samples) -> bool:
        """Whether `samples` can join the batch. If not, the batch must be stored first."""
        if not self._parts:
            return True
        alike = (samples.context is None) == (self._parts[0].context is None)
        small = self._bytes + samples.x.nbytes <= _MAX_BYTES
        return alike and small and len(self._parts) < _MAX_FILES

    def add(self, path: Path, samples: Samples) -> None:
        if samples.context is None:
            self._refuse_if_context_needed(path)
        self._names.append(printable(path.name))
        self._parts.append(samples)
        self._bytes += samples.x.nbytes

    def store(self, note: str = "") -> int:
        """Store what is new, with an event, and return how many samples that was."""
        names, parts = self._names, self._parts
        self._names, self._parts, self._bytes = [], [], 0
        if not parts:
            return 0
        origin = names[0] + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")
        try:
            added = ingest_together(self._store, parts, Axis.of(self._spec), origin)
        except OSError as error:  # The file that is being read must not be blamed and rejected.
            raise CuelineError(f"The samples could not be stored: {error}") from None
        known = f", {count:,} already known" if (count := sum(map(len, parts)) - added) else ""
        message = f"{origin}: {added:,} new samples{known}{note and '; '}{note}."
        self._store.events.add("ingested", message)
        return added

    def _refuse_if_context_needed(self, path: Path) -> None:
        layout, earlier = self._spec.layout, self._store.ledger.stream_has_context()
        if path.suffix.lower() in arrays.SUFFIXES:
            if earlier or layout.context_kind == "times":
                who = "earlier files" if earlier else "the source"
                raise NoContextError(f"there is no array 'context', though {who} had one. Add it.")
            if self._spec.period:
                raise NoContextError("there is no array 'context', which a period needs. Add it.")
        elif needs_context(self._store, self._spec):
            if video.is_picture(path):
                why = " Earlier samples had one, so all need one." * earlier
                raise NoContextError(f"{image_sets.NO_CONTEXT}.{why}")
            raise NoContextError(
                f"there is no column {quoted('+'.join(layout.context) or 'context')}, and this "
                "store needs a context. Add it, or name its column in data.context."
            )
