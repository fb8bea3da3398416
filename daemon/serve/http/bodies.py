"""Receiving a request's body within limits, and compression in both directions."""

import asyncio
import zlib
from collections.abc import Mapping

from aiohttp import HttpVersion11, StreamReader, web
from aiohttp.http import HttpProcessingError

from cueline.daemon.serve.executors import BusyError
from cueline.daemon.serve.http.messages import RefusalError, Request
from cueline.daemon.stream.validate import BadInputError

PATIENCE_SECONDS = 10
"""How long a client may keep the server waiting."""
_MIN_BYTES_PER_SECOND = 2**12
_WINDOW_BITS = {"gzip": 31, "deflate": 15}
_BODIES_AT_ONCE = 4
_ALWAYS_ROOM = 2**16


class Bodies:
    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self._held = 0

    async def receive(self, request: Request, source: web.BaseRequest) -> bytes:
        """The body, unpacked. It counts against the server's memory until `release`."""
        self._require_small(int(request.headers.get("content-length", 0)))
        if source.content.is_eof():  # Most bodies come with their headers, and need no timer.
            body = source.content.read_nowait()
            self._hold(request, len(body))
        else:
            _invite(source)
            body = await self._arriving(request, source.content)
        if (encoding := request.headers.get("content-encoding", "identity").lower()) != "identity":
            self._hold(request, self.most_bytes)  # Its size is not known yet.
            body = await asyncio.to_thread(self._unpacked, body, encoding)
            self._hold(request, len(body))
        return body

    def release(self, request: Request) -> None:
        self._held -= request.held

    async def _arriving(self, request: Request, content: StreamReader) -> bytes:
        """Each byte postpones the deadline a little, but a quick start earns no time in advance."""
        loop, body = asyncio.get_running_loop(), bytearray()
        deadline = loop.time() + PATIENCE_SECONDS
        try:
            async with asyncio.timeout_at(deadline) as timeout:
                async for chunk in content.iter_any():
                    self._hold(request, len(body) + len(chunk))
                    body += chunk
                    deadline += len(chunk) / _MIN_BYTES_PER_SECOND
                    timeout.reschedule(deadline := min(deadline, loop.time() + PATIENCE_SECONDS))
        except TimeoutError:
            raise RefusalError(
                408,
                f"The body stalled after {len(body):,} bytes. Send it again, at "
                f"{_MIN_BYTES_PER_SECOND:,} bytes a second or more.",
                {"connection": "close"},
            ) from None
        except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
            raise BadInputError("The body was cut off, or its chunks are malformed.") from None
        return bytes(body)

    def _hold(self, request: Request, size: int) -> None:
        self._held, request.held = self._held + size - request.held, size
        self._require_small(size)
        if size > _ALWAYS_ROOM and self._held > _BODIES_AT_ONCE * self.most_bytes:
            raise BusyError

    def _unpacked(self, body: bytes, encoding: str) -> bytes:
        if encoding not in _WINDOW_BITS:
            raise RefusalError(415, f"Content-Encoding {encoding!r:.40} is not gzip or deflate.")
        stream = zlib.decompressobj(_WINDOW_BITS[encoding])
        try:
            body = stream.decompress(body, self.most_bytes + 1)
        except zlib.error as error:
            raise BadInputError(f"The body is not valid {encoding} ({error}).") from None
        self._require_small(len(body))
        if not stream.eof or stream.unused_data:
            raise BadInputError(f"The body is not one whole {encoding} stream.")
        return body

    def _require_small(self, size: int) -> None:
        if size > self.most_bytes:
            raise RefusalError(
                413, f"The request is over {self.most_bytes:,} bytes, unpacked. Send fewer samples."
            )


def _invite(source: web.BaseRequest) -> None:
    """Some clients, such as curl, wait for this before they send a large body."""
    waits = source.headers.get("expect", "").lower() == "100-continue"
    if waits and source.version >= HttpVersion11 and source.transport:
        source.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")


def wanted_encoding(headers: Mapping[str, str]) -> str | None:
    """Only a client that names just one. Most list several by habit, and gain nothing by them."""
    return asked if (asked := headers.get("accept-encoding")) in _WINDOW_BITS else None


def packed(body: bytes, encoding: str) -> bytes:
    return zlib.compress(body, 1, _WINDOW_BITS[encoding])
