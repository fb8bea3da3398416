"""The log on stderr, as text or as one JSON object on each line."""

import logging
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

from cueline.daemon.text import printable, printable_lines

_EXTRAS = ("event", "version")
_project = ContextVar("project", default="")


@contextmanager
def about(project: str) -> Iterator[None]:
    """Name the project on each line, also in threads that start with a copy of this context."""
    with _project.set(project):
        yield


def current_project() -> str:
    return _project.get()


def configure(as_json: bool = False) -> None:
    handler = _Stderr()
    handler.setFormatter(_Json() if as_json else _Text())
    root = logging.getLogger()
    root.handlers = [*(other for other in root.handlers if not isinstance(other, _Stderr)), handler]
    logging.getLogger("cueline").setLevel(logging.INFO)
    # APScheduler warns of every poll that it skips while an earlier one is still running.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a progress bar swaps the stream to print above itself.
        with suppress(OSError):  # A log on a full disk must not stop the daemon.
            print(self.format(record), file=sys.stderr, flush=True)


class _Text(logging.Formatter):
    """Control characters are replaced, so that no reason or file name can forge a log line."""

    def format(self, record: logging.LogRecord) -> str:
        message = f"[{_project.get()}] " * bool(_project.get()) + printable(record.getMessage())
        line = f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {message}"
        if not record.exc_info:
            return line
        traceback = printable_lines(self.formatException(record.exc_info))
        return f"{line}\n{textwrap.indent(traceback, '  ')}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": printable(record.getMessage()),
        }
        entry |= {key: value for key in _EXTRAS if (value := getattr(record, key, None))}
        entry |= {"project": _project.get()} if _project.get() else {}
        if record.exc_info:
            entry["traceback"] = printable_lines(self.formatException(record.exc_info))
        return orjson.dumps(entry).decode()
