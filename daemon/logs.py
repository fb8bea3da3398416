"""The log on stderr, as text or as one JSON object on each line."""

import logging
import sys
from contextlib import suppress
from datetime import UTC, datetime

import orjson

from cueline.daemon.text import printable

_EXTRAS = ("event", "version")


def configure(as_json: bool = False) -> None:
    handler = _Stderr()
    text = logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_Json() if as_json else text)
    root = logging.getLogger()
    root.handlers = [*(other for other in root.handlers if not isinstance(other, _Stderr)), handler]
    logging.getLogger("cueline").setLevel(logging.INFO)
    # It warns of every look that is skipped while an earlier one is still at work.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a progress bar swaps the stream to print above itself.
        with suppress(OSError):  # A log on a full disk must not stop the daemon.
            print(self.format(record), file=sys.stderr, flush=True)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": printable(record.getMessage()),
        }
        entry |= {key: value for key in _EXTRAS if (value := getattr(record, key, None))}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return orjson.dumps(entry).decode()
