"""Receiving a request's body within limits, and compression in both directions."""

import zlib

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from cueline.daemon.serve.lanes import BusyError
from cueline.daemon.serve.messages import Request
from cueline.daemon.stream.validate import BadInputError

_WINDOW_BITS = {"gzip": 31, "deflate": 15}
_BODIES_AT_ONCE = 4
_ALWAYS_ROOM = 2**16


class Bodies:
    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self._held = 0

    async def receive(self, request: Request) -> bytes:
        """The body, unpacked. It counts against the server's memory until `release`."""
        self._require_small(int(request.headers.get("content-length", 0)))
        chunks, more = [], True
        while more:
            if (message := await request.receive())["type"] != "http.request":
                raise ClientDisconnect
            chunks.append(message["body"])
            more = message.get("more_body", False)
            self._hold(request, request.held + len(chunks[-1]))
        body = b"".join(chunks)
        if (encoding := request.headers.get("content-encoding", "identity").lower()) != "identity":
            self._hold(request, self.most_bytes)  # Its size is not known yet.
            body = await run_in_threadpool(self._unpacked, body, encoding)
            self._hold(request, len(body))
        return body

    def release(self, request: Request) -> None:
        self._held -= request.held

    def _hold(self, request: Request, size: int) -> None:
        self._held, request.held = self._held + size - request.held, size
        self._require_small(size)
        if size > _ALWAYS_ROOM and self._held > _BODIES_AT_ONCE * self.most_bytes:
            raise BusyError

    def _unpacked(self, body: bytes, encoding: str) -> bytes:
        if encoding not in _WINDOW_BITS:
            raise HTTPException(415, f"Content-Encoding {encoding!r:.40} is not gzip or deflate.")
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
            raise HTTPException(
                413, f"The request is over {self.most_bytes:,} bytes, unpacked. Send fewer samples."
            )


def wanted_encoding(headers: dict[str, str]) -> str | None:
    """Only a client that names just one. Most list several by habit, and gain nothing by them."""
    return asked if (asked := headers.get("accept-encoding")) in _WINDOW_BITS else None


def packed(body: bytes, encoding: str) -> bytes:
    return zlib.compress(body, 1, _WINDOW_BITS[encoding])
