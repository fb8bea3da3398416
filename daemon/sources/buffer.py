"""The bounded queue between the thread that reads a source and the one that stores."""

import threading
import time

from cueline.daemon.sources.base import BATCH, MAX_WAITING, Message

_MAX_BYTES = 2**25
_GATHER_SECONDS = 5
"""Each write makes a blob, so a slow source's messages are gathered for this long."""


class Buffer:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._messages: list[Message] = []
        self._bytes, self._since, self._closed = 0, 0.0, False

    def put(self, message: Message, wait: bool) -> bool:
        """Returns False if there was no room."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._has_room(), None if wait else 0)
            if self._closed or not self._has_room():
                return False
            self._since = self._since if self._messages else time.monotonic()
            self._messages.append(message)
            self._bytes += message.size
            if self._is_due():
                self._changed.notify_all()
            return True

    def batch(self, timeout: float) -> list[Message]:
        """The messages, if they are due within `timeout`. They stay until they are removed."""
        with self._changed:
            return self._messages.copy() if self._changed.wait_for(self._is_due, timeout) else []

    def remove(self, count: int) -> None:
        with self._changed:
            del self._messages[:count]
            self._bytes = sum(message.size for message in self._messages)
            self._since = time.monotonic()
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _has_room(self) -> bool:
        return len(self._messages) < MAX_WAITING and self._bytes < _MAX_BYTES

    def _is_due(self) -> bool:
        is_old = bool(self._messages) and time.monotonic() - self._since >= _GATHER_SECONDS
        return self._closed or is_old or len(self._messages) >= BATCH or not self._has_room()
