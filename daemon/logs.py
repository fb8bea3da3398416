"""The log on stderr, as text or as one JSON object on each line."""

import logging
import sys
import textwrap
from contextlib import suppress
from datetime import UTC, datetime

import orjson

from cueline.daemon.text import printable, printable_lines

_EXTRAS = ("event", "version")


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
        line = f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {printable(record.getMessage())}"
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
        if record.exc_info:
            entry["traceback"] = printable_lines(self.formatException(record.exc_info))
        return orjson.dumps(entry).decode()
