"""Errors and size limits that all readers share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

from cueline.daemon.stream.validate import BadInputError

MAX_BYTES = 4 * 2**30
"""The most that one array, or a folder of images, may unpack to."""
MAX_FILE_BYTES = 2**28
"""The largest image or table."""
_MAX_QUOTED = 20
_ceiling = ContextVar("ceiling", default=MAX_BYTES)


class IncompleteError(BadInputError):
    """The file starts as it should but cannot be read, so its writer may not have finished."""


class NoRowsError(IncompleteError):
    names: Sequence[str] = ()
    """The table's header, which rows that come later may need."""


class RowError(BadInputError):
    index = 0
    """That of the table's row which is at fault."""


class CellError(BadInputError):
    """One value of a column is unusable. The caller adds the row and column to the message."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put `name` before the message of any BadInputError."""
    try:
        yield
    except BadInputError as error:
        if str(error).startswith(f"{name}: "):
            raise
        raise type(error)(f"{name}: {error}") from None


@contextmanager
def tightened(most: int) -> Iterator[None]:
    """Lower every size limit to `most` bytes, while reading what a client has sent."""
    token = _ceiling.set(most)
    try:
        yield
    finally:
        _ceiling.reset(token)


def limit(what: str, size: int, most: int = MAX_BYTES, fix: str = "Split the file.") -> None:
    if size > (most := min(most, _ceiling.get())):
        raise BadInputError(
            f"{what} takes {size / 2**20:,.0f} MiB, over the limit of {most // 2**20:,} MiB. {fix}"
        )


@contextmanager
def decoding(start: bytes, signatures: Iterable[bytes], kind: str) -> Iterator[None]:
    """Explain why a file that begins with `start` fails to open, if it does."""
    try:
        yield
    except BadInputError:
        raise
    except Exception as error:  # The libraries raise many types for a damaged file.
        # Some copiers reserve the file's space first, which reads as zeros.
        if any(known.startswith(start[: len(known)].rstrip(b"\0")) for known in signatures):
            cause = getattr(error, "strerror", None) or error
            raise IncompleteError(f"the file is cut short or damaged ({cause}).") from None
        raise BadInputError(f"the content is not in {kind} format.") from None


def quoted(*texts: str) -> str:
    """Quote untrusted texts for a message, with limits on their number and length."""
    shown = ", ".join(repr(text[:60]) for text in islice(texts, _MAX_QUOTED))
    return shown + (", ..." if len(texts) > _MAX_QUOTED else "")
