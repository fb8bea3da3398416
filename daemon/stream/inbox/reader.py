"""The inbox: a file is moved out once its samples are stored, or is rejected with a reason."""

import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from cueline.daemon.extras import MissingExtraError
from cueline.daemon.settings import Settings
from cueline.daemon.stream.batch import Batch, NoContextError
from cueline.daemon.stream.inbox.arrivals import Arrival, scan, set_aside
from cueline.daemon.stream.inbox.attempts import Attempts
from cueline.daemon.stream.inbox.processed import Processed
from cueline.daemon.stream.ingest import record_originals
from cueline.daemon.stream.read import formats
from cueline.daemon.stream.read.errors import IncompleteError, NoRowsError, RowError
from cueline.daemon.stream.read.imagery import coco, image_sets, video
from cueline.daemon.stream.read.imagery.folders import Frame
from cueline.daemon.stream.read.imagery.manifests import Catalogue, Listing
from cueline.daemon.stream.read.options import ReadOptions
from cueline.daemon.stream.read.tabular import tables
from cueline.daemon.stream.read.tabular.table import Table
from cueline.daemon.stream.read.walk import refuse_link_out
from cueline.daemon.stream.validate import BadInputError
from cueline.daemon.text import printable
from cueline.store.manifest import Spec
from cueline.store.records import Samples
from cueline.store.store import Store

_MAX_BAD_ROWS = 100


@dataclass
class _Manifest:
    """A manifest stays in the inbox until all its images have been taken in."""

    arrival: Arrival
    listing: Listing
    taken: set[int] = field(default_factory=set)
    used_at: float = float("-inf")


class Inbox:
    """Reuse the instance between calls: it remembers its scan, and which files it is waiting on."""

    def __init__(self, store: Store, spec: Spec, settings: Settings, project_folder: Path) -> None:
        stream = settings.stream
        folder, processed, self._rejected = (
            project_folder / path.expanduser()
            for path in (stream.inbox, stream.processed, stream.rejected)
        )
        self._store, self._spec, self._folder = store, spec, folder
        self._processed = Processed(processed, settings.retention.processed_gib)
        self._attempts = Attempts(processed / ".reading")
        self._options = ReadOptions.of(spec, settings.data)
        self._patience = settings.stream.patience
        self._queue: deque[Arrival] = deque()
        self._batch = Batch(store, spec)
        self._leaving: list[Arrival] = []
        self._frames: dict[Path, Samples] = {}
        """The samples of the image files among those."""
        self._manifests: dict[Path, _Manifest] = {}
        self._catalogue = Catalogue(folder, (), self._options)
        self._headers: dict[Path, Sequence[str]] = {}
        """The column names that are not in the store yet."""
        self._stored_headers: dict[Path, Sequence[str]] = {}
        self._contextless: dict[Path, object] = {}
        self._lingering: dict[Path, tuple[object, BadInputError | None]] = {}
        """Stored files that are still here, with their stamp and any row that was left out."""
        self._reported: set[str] = set()

    def take_all(self, deadline: float = float("inf")) -> bool:
        """Take in files, oldest first. Returns True if the deadline left some untried."""
        if not self._queue:
            self._scan()
        try:
            while self._queue:
                arrival = self._queue.popleft()
                with self._rejecting(arrival):
                    self._take(arrival)
                if time.monotonic() > deadline:
                    break
            self._flush()
        except BaseException:
            # What was not stored is still in the folder, and must not count as taken.
            self._batch, self._leaving = Batch(self._store, self._spec), []
            self._manifests.clear()
            self._queue.clear()
            raise
        if not self._queue:
            self._retire_manifests()
        self._processed.end_batch()
        return bool(self._queue)

    def _scan(self) -> None:
        arrivals, earlier = scan(self._folder, self._report), self._manifests
        self._manifests = {}
        self._stored_headers = self._store.headers.get(
            each.path.relative_to(self._folder)
            for each in arrivals
            if each.path.suffix.lower() in tables.SUFFIXES
        )
        for arrival in arrivals:
            is_table = arrival.path.suffix.lower() in tables.SUFFIXES
            if (self._spec.is_image and is_table) or self._is_coco(arrival.path):
                with self._rejecting(arrival):
                    known = earlier.get(arrival.path)
                    self._manifests[arrival.path] = self._manifest(arrival, known)
            else:
                self._queue.append(arrival)
        listings = (each.listing for each in self._manifests.values())
        self._catalogue = Catalogue(self._folder, listings, self._options)
        paths = {arrival.path for arrival in self._queue}
        self._contextless = {p: seen for p, seen in self._contextless.items() if p in paths}
        self._lingering = {p: seen for p, seen in self._lingering.items() if p in paths}

    def _manifest(self, arrival: Arrival, known: _Manifest | None) -> _Manifest:
        if known and known.arrival.stamp == arrival.stamp:
            return _Manifest(arrival, known.listing, known.taken, known.used_at)
        refuse_link_out(arrival.path, self._folder)
        with self._attempts.reading(arrival):
            if self._is_coco(arrival.path):
                listing: Listing = coco.Coco(arrival.path, self._options)
            else:
                listing = Listing(arrival.path, self._open(arrival.path), self._options)
        grew = known is not None and listing.table.extends(known.listing.table)
        return _Manifest(arrival, listing, known.taken if known and grew else set())

    def _is_coco(self, path: Path) -> bool:
        return self._options.reads_boxes and path.suffix.lower() == coco.SUFFIX

    def _open(self, path: Path) -> Table:
        """A logger that appends to a table which we have removed starts it without a header."""
        name = path.relative_to(self._folder)
        earlier = self._headers.get(name) or self._stored_headers.get(name, ())
        try:
            table = tables.open_table(path, self._options, True, earlier)
        except NoRowsError as error:
            self._headers[name] = error.names or earlier
            raise
        self._headers[name] = table.names
        return table

    def _take(self, arrival: Arrival) -> None:
        refuse_link_out(arrival.path, self._folder)
        if arrival.path.suffix.lower() in tables.TEXT_SUFFIXES:
            self._take_rows(arrival)
        elif self._lingering.get(arrival.path) == (arrival.stamp, None):
            self._leaving.append(arrival)
        elif video.is_picture(arrival.path):
            self._take_image(arrival)
        else:
            with self._attempts.reading(arrival):
                found = formats.recognise(arrival.path, self._options)
                samples = formats.read(found, self._options, labelled=False).samples
            self._add(arrival, samples)

    def _take_image(self, arrival: Arrival) -> None:
        if self._catalogue.is_mask(path := arrival.path):
            raise BadInputError("this is a mask, and the inbox takes no labels.")
        if video.is_video(path) and arrival.has_writer():  # It is still being recorded.
            return
        rows = self._catalogue.rows(path)
        waits = arrival.present < self._patience
        if waits and not rows and self._contextless.get(path) == arrival.stamp:
            return
        frame = Frame(path, path.name, *rows[-1]) if rows else Frame(path, path.name)
        with self._attempts.reading(arrival):
            samples = image_sets.read_frame(path, frame, self._options)
        try:
            added = self._add(arrival, samples)
        except NoContextError:
            self._contextless[path] = arrival.stamp
            if not waits:
                raise
            return
        if not video.is_video(path):
            self._frames[path] = samples
        for listing, index in rows if added else ():
            self._manifests[listing.path].taken.add(index)
            self._manifests[listing.path].used_at = time.monotonic()

    def _take_rows(self, arrival: Arrival) -> None:
        """A table may be growing, so its whole rows are stored even if it has to stay."""
        stamp, fault = self._lingering.get(arrival.path, (None, None))
        if stamp != arrival.stamp:
            with self._attempts.reading(arrival):
                table = self._open(arrival.path)
                samples, fault = self._good_rows(arrival, table)
            if table.unended and not fault:
                advice = "and drop it again. The other rows are stored."
                fault = IncompleteError(f"{tables.UNENDED} {advice}")
            if not fault and arrival.unchanged() and not arrival.still_open():
                self._add(arrival, samples)
                return
            self._store_alone(arrival.path, samples, tables.UNENDED if table.unended else "")
            self._lingering[arrival.path] = arrival.stamp, fault
        if arrival.still_open() and not isinstance(fault, RowError):
            return
        if fault:
            raise fault.with_traceback(None)  # It is raised again at each scan.
        self._leaving.append(arrival)

    def _good_rows(self, arrival: Arrival, table: Table) -> tuple[Samples, RowError | None]:
        """A few bad cells must not stop a logger's later rows, as nobody can mend its open file."""
        first = None
        for _ in range(_MAX_BAD_ROWS):
            try:
                return tables.read_table(table, self._options, labelled=False).samples, first
            except RowError as error:
                first, table = first or error, table.without(error.index)
                if not (table.rows and arrival.has_writer()):
                    break
        assert first is not None
        raise first

    def _store_alone(self, path: Path, samples: Samples, note: str = "") -> None:
        self._flush()
        self._batch.add(path, samples)
        self._batch.store(note)

    def _add(self, arrival: Arrival, samples: Samples) -> bool:
        if not arrival.unchanged():
            return False
        if not self._batch.takes(samples):
            self._flush()
        self._batch.add(arrival.path, samples)
        self._leaving.append(arrival)
        return True

    def _flush(self) -> None:
        self._batch.store()
        if self._headers:
            self._store.headers.remember(self._headers)
        kept = {each.path: self._move_out(each) for each in self._leaving if each.unchanged()}
        frames = ((self._frames.get(path), place) for path, place in kept.items())
        record_originals(self._store, [(x, place) for x, place in frames if x and place])
        self._leaving, self._headers, self._frames = [], {}, {}

    def _move_out(self, arrival: Arrival) -> Path | None:
        try:
            return self._processed.keep(arrival.path, arrival.path.relative_to(self._folder))
        except OSError as error:
            if arrival.unchanged():  # Otherwise its owner has changed or removed it.
                self._lingering[arrival.path] = arrival.stamp, None
                self._report(error)
        return None

    def _retire_manifests(self) -> None:
        for each in self._manifests.values():
            arrival, table = each.arrival, each.listing.table
            if arrival.still_open() or not arrival.unchanged():
                continue
            if not (unseen := len(table.rows) - len(each.taken)) and not table.unended:
                self._move_out(arrival)
            elif min(arrival.present, time.monotonic() - each.used_at) >= self._patience:
                reason = f"{unseen:,} of its images did not come, or had been taken in before"
                self._reject(arrival.path, f"{tables.UNENDED if table.unended else reason}.")

    @contextmanager
    def _rejecting(self, arrival: Arrival) -> Iterator[None]:
        with suppress(FileNotFoundError):  # Its owner has removed the file.
            try:
                yield
            except MissingExtraError as error:  # The file is sound, so it stays for later.
                self._tell(str(error))
            except (BadInputError, PermissionError) as error:
                waits = isinstance(error, IncompleteError) and arrival.unwritten < self._patience
                if waits:
                    return
                if arrival.has_writer():
                    self._tell(f"{arrival.path.name}, which stays while it is open: {error}")
                elif arrival.unchanged():
                    self._reject(arrival.path, str(error))

    def _reject(self, path: Path, reason: str) -> None:
        reason = printable(f"{path.name}: {reason}")
        try:
            target = set_aside(path, self._rejected, reason)
        except OSError as error:
            if os.path.lexists(path):
                self._report(error, f"{reason} ")
        else:
            self._store.events.add("rejected", printable(f"{reason} Moved to {target}."))

    def _report(self, error: OSError, preface: str = "") -> None:
        cause = f"{preface}Some files cannot leave the inbox ({error.strerror})."
        self._tell(cause, f" One is {error.filename}.")

    def _tell(self, cause: str, example: str = "") -> None:
        """The other files go on, and the operator hears of each cause once."""
        if cause not in self._reported:
            self._reported.add(cause)
            self._store.events.add("failed", printable(cause + example))
