"""Receiving a request's body within limits, and compression in both directions."""

import asyncio
import zlib
from collections.abc import Mapping

from cueline.daemon.serve.executors import BusyError
from cueline.daemon.serve.http.connection import More
from cueline.daemon.serve.http.messages import RefusalError, Request
from cueline.daemon.serve.http.parser import Incoming
from cueline.daemon.stream.validate import BadInputError

CLIENT_TIMEOUT_SECONDS = 10
"""How long a client may keep the server waiting."""
_MIN_BYTES_PER_SECOND = 2**12
_WINDOW_BITS = {"gzip": 31, "deflate": 15}
_BODIES_AT_ONCE = 4
_ALWAYS_ACCEPTED_BYTES = 2**16


class Bodies:
    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._reserved = 0

    async def receive(self, request: Request, raw: Incoming, more: More) -> bytes:
        """The decompressed body. It counts against the memory budget until `release`."""
        if raw.is_complete:  # Most bodies come with their headers, and need no timer.
            body = b"".join(raw.pieces)
            self._reserve(request, len(body))
        else:
            self._check_size(int(request.headers.get("content-length", 0)))
            body = await self._read_stream(request, raw, more)
        if (encoding := request.headers.get("content-encoding", "identity").lower()) != "identity":
            self._reserve(request, self.max_bytes)  # The decompressed size is not known yet.
            body = await asyncio.to_thread(self._decompress, body, encoding)
            self._reserve(request, len(body))
        return body

    def release(self, request: Request) -> None:
        self._reserved -= request.reserved_bytes

    async def _read_stream(self, request: Request, raw: Incoming, more: More) -> bytes:
        """Each byte extends the deadline, but never beyond the client timeout from now."""
        loop, body = asyncio.get_running_loop(), bytearray()
        deadline = loop.time() + CLIENT_TIMEOUT_SECONDS
        try:
            async with asyncio.timeout_at(deadline) as timeout:
                while raw.pieces or not raw.is_complete:
                    if not raw.pieces:
                        await more()
                    chunk, raw.pieces = b"".join(raw.pieces), []
                    self._reserve(request, len(body) + len(chunk))
                    body += chunk
                    deadline += len(chunk) / _MIN_BYTES_PER_SECOND
                    deadline = min(deadline, loop.time() + CLIENT_TIMEOUT_SECONDS)
                    timeout.reschedule(deadline)
        except TimeoutError:
            raise RefusalError(
                408,
                f"The body stalled after {len(body):,} bytes. Send it again, at "
                f"{_MIN_BYTES_PER_SECOND:,} bytes a second or more.",
            ) from None
        except ConnectionError:
            raise BadInputError("The body was cut off, or its chunks are malformed.") from None
        return bytes(body)

    def _reserve(self, request: Request, size: int) -> None:
        self._reserved += size - request.reserved_bytes
        request.reserved_bytes = size
        self._check_size(size)
        if size > _ALWAYS_ACCEPTED_BYTES and self._reserved > _BODIES_AT_ONCE * self.max_bytes:
            raise BusyError

    def _decompress(self, body: bytes, encoding: str) -> bytes:
        if encoding not in _WINDOW_BITS:
            raise RefusalError(415, f"Content-Encoding {encoding!r:.40} is not gzip or deflate.")
        stream = zlib.decompressobj(_WINDOW_BITS[encoding])
        try:
            body = stream.decompress(body, self.max_bytes + 1)
        except zlib.error as error:
            raise BadInputError(f"The body is not valid {encoding} ({error}).") from None
        self._check_size(len(body))
        if not stream.eof or stream.unused_data:
            raise BadInputError(f"The body is not one whole {encoding} stream.")
        return body

    def _check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise RefusalError(
                413,
                f"The request holds over {self.max_bytes:,} bytes. Send fewer samples, or raise "
                "serve.max_body_mib.",
            )


def wanted_encoding(headers: Mapping[str, str]) -> str | None:
    """Compress only if exactly one encoding is named. Most clients list several by default."""
    return asked if (asked := headers.get("accept-encoding")) in _WINDOW_BITS else None


def compress(body: bytes, encoding: str) -> bytes:
    return zlib.compress(body, 1, _WINDOW_BITS[encoding])
