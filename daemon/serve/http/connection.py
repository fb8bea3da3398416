"""One HTTP/1.1 connection, whose requests are answered in turn.

It is an asyncio protocol and no framework's handler, since aiohttp and Uvicorn each take longer
over a request than a small model does.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from typing import cast

from httptools import HttpParserError

from cueline.daemon.serve.http.messages import Response
from cueline.daemon.serve.http.parser import Incoming, Parser

More = Callable[[], Awaitable[None]]
"""Waits for more of a request's body. It raises `ConnectionError` if no more can come."""
Handler = Callable[[Incoming, More], Awaitable[Response]]
_MALFORMED = Response[None](
    b"The request is not valid HTTP, or its headers are too large.", "text/plain", 400
)


class Connection(asyncio.Protocol):
    def __init__(
        self,
        handler: Handler,
        opened: Callable[[Connection], None],
        closed: Callable[[Connection], None],
    ) -> None:
        self._handler, self._opened, self._closed = handler, opened, closed
        self._loop, self._parser = asyncio.get_running_loop(), Parser()
        self.idle_since = time.monotonic()
        """Infinite while a request is being answered."""
        self.keep_alive = True
        self._waiter: asyncio.Future[None] | None = None
        self._has_ended = self._is_malformed = self._is_congested = self._is_lingering = False

    @property
    def is_busy(self) -> bool:
        return self.idle_since == math.inf or self.transport.get_write_buffer_size() > 0

    def abort_if_idle(self, since: float) -> None:
        if self.transport.get_write_buffer_size():  # The client may be reading, however slowly.
            self.idle_since = max(self.idle_since, time.monotonic())
        elif self.idle_since < since:
            self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._opened(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._closed(self)
        self._has_ended = True
        self._wake()

    def data_received(self, data: bytes) -> None:
        if self._has_ended or self._is_lingering:
            return
        if self._parser.requests or (self.idle_since == math.inf and not self._waiter):
            self.transport.pause_reading()  # The client is ahead of its answers.
        try:
            self._parser.feed(data)
        except HttpParserError:
            self._has_ended = self._is_malformed = True
        self._wake()
        self._advance()

    def eof_received(self) -> bool:
        self._has_ended = True
        self._wake()
        self._advance()
        return not self._is_lingering

    def pause_writing(self) -> None:
        self._is_congested = True

    def resume_writing(self) -> None:
        self._is_congested = False
        self._loop.call_soon(self._advance)

    def _wake(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter and not waiter.done():
            waiter.set_result(None)

    def _advance(self) -> None:
        if self.idle_since == math.inf or self._is_congested or self.transport.is_closing():
            return
        if self._parser.requests:
            self.idle_since, self._request = math.inf, self._parser.requests.popleft()
            self._task = asyncio.Task(self._answer(), loop=self._loop, eager_start=True)
        elif self._has_ended:
            if self._is_malformed:
                self.transport.writelines((_head(_MALFORMED, False), _MALFORMED.body))
            self.transport.close()
        else:
            self.transport.resume_reading()

    async def _more(self) -> None:
        if self._has_ended or self.transport.is_closing():
            raise ConnectionError
        # Some clients, such as curl, wait for this before they send a large body.
        expected = self._request.headers.pop("expect", "").lower()
        if expected == "100-continue" and self._request.version == "1.1":
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self.transport.resume_reading()
        self._waiter = self._loop.create_future()
        await self._waiter

    async def _answer(self) -> None:
        request, transport = self._request, self.transport
        try:
            response = await self._handler(request, self._more)
        finally:
            self.idle_since, self._waiter = time.monotonic(), None
            request.pieces.clear()
        if transport.is_closing():
            return
        keep_alive = self.keep_alive and request.keep_alive and request.is_complete
        head = _head(response, keep_alive)
        transport.writelines((head,) if request.method == "HEAD" else (head, response.body))
        if transport.is_closing():
            return
        if not keep_alive:
            self._finish(request.is_complete)
        elif self._parser.requests:  # Other connections get a turn first.
            self._loop.call_soon(self._advance)
        else:
            self._advance()

    def _finish(self, has_read_all: bool) -> None:
        """Closing on a client that is still sending would reset it before it reads the answer."""
        if has_read_all or self._has_ended:
            self.transport.close()
        else:
            self._is_lingering = True
            self.transport.write_eof()
            self.transport.resume_reading()


def _head(response: Response, keep_alive: bool) -> bytes:
    usual = _usual_lines(response.status, response.media_type, keep_alive, int(time.time()))
    others = "".join([f"{name}: {value}\r\n" for name, value in response.headers.items()])
    return f"{usual}{others}content-length: {len(response.body)}\r\n\r\n".encode()


@lru_cache(16)
def _usual_lines(status: int, media_type: str, keep_alive: bool, second: int) -> str:
    return (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
        f"server: cueline\r\ndate: {formatdate(second, usegmt=True)}\r\n"
        f"connection: {'keep-alive' if keep_alive else 'close'}\r\ncontent-type: {media_type}\r\n"
    )
