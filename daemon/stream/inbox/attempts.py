"""No file may block the inbox, whatever its reader does: raise, crash or hang."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from cueline.daemon.stream.inbox.arrivals import Arrival
from cueline.daemon.stream.validate import BadInputError
from cueline.store.errors import CuelineError

log = logging.getLogger(__name__)
_MAX_ATTEMPTS = 3
_RECORD_BYTES = 100


class Attempts:
    """A note on disk names the file being read, so that the next process knows of a crash."""

    def __init__(self, note: Path) -> None:
        self._note = note
        self._crashed_on, self._crashes = "", 0
        with suppress(OSError, ValueError):
            count, self._crashed_on = note.read_text(encoding="ascii").split()
            self._crashes = int(count)

    @contextmanager
    def reading(self, arrival: Arrival) -> Iterator[None]:
        """Turn unexpected errors into a rejection of the file, and count the crashes it causes."""
        key = "-".join(map(str, arrival.stamp))
        crashes = self._crashes if key == self._crashed_on else 0
        if crashes >= _MAX_ATTEMPTS:
            raise BadInputError(
                f"the worker died or hung {crashes} times while reading it. It may be damaged, or "
                "too large for this machine's memory."
            )
        self._write(f"{crashes + 1} {key}")
        try:
            yield
        except CuelineError, DBAPIError, FileNotFoundError, PermissionError:
            raise
        except Exception as error:
            log.exception("A file in the inbox could not be read.")
            cause = f"{type(error).__name__}: {error}"[:200]
            raise BadInputError(f"it could not be read ({cause}).") from None
        finally:
            self._write("")

    def _write(self, text: str) -> None:
        """Overwrite the note in place, which is quick enough to do for every file."""
        with suppress(OSError):
            descriptor = os.open(self._note, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.write(descriptor, text.ljust(_RECORD_BYTES).encode())
            finally:
                os.close(descriptor)
