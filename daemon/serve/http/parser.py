"""The requests in a connection's bytes, within limits on their headers. llhttp parses them."""

from collections import deque
from dataclasses import dataclass

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser, parse_url

_MAX_LINE_BYTES = 2**14
_MAX_HEADERS = 100
_MAX_UNREPORTED_BYTES = _MAX_LINE_BYTES + 8 * _MAX_HEADERS
"""The parser keeps a header until it ends, and reports none of the separators."""


@dataclass(slots=True)
class Incoming:
    """A request whose headers have arrived. Its body may still be on the way."""

    method: str
    path: bytes
    query: bytes
    headers: dict[str, str]
    """The names are in lower case."""
    version: str
    keep_alive: bool
    pieces: list[bytes]
    """Those of the body that nobody has taken yet."""
    is_complete: bool = False


class Parser:
    """httptools calls the methods that start with `on_`."""

    def __init__(self) -> None:
        self.requests: deque[Incoming] = deque()
        self._llhttp = HttpRequestParser(self)
        self._url, self._lines, self._unreported = b"", 0, 0
        self._headers: dict[str, str] = {}
        self._latest: Incoming

    def feed(self, data: bytes) -> None:
        """Raises `HttpParserError` for what is not HTTP, or is over a limit."""
        while data:
            self._unreported += len(data)
            try:
                self._llhttp.feed_data(data)
                data = b""
            except HttpParserUpgrade as offer:
                data = self._declined() + data[offer.args[0] :]
        if self._unreported > _MAX_UNREPORTED_BYTES:
            raise HttpParserError

    def _declined(self) -> bytes:
        """The parser skips the body after an offer to upgrade, so it gets the headers again."""
        offer, self._llhttp = self.requests.pop(), HttpRequestParser(self)
        if offer.headers.pop("upgrade", None) is None:  # The method is CONNECT.
            raise HttpParserError
        lines = "".join(f"{name}:{value}\r\n" for name, value in offer.headers.items())
        start = b"%b %b?%b" % (offer.method.encode(), offer.path, offer.query)
        return start + f" HTTP/{offer.version}\r\n{lines}\r\n".encode(errors="surrogateescape")

    def on_url(self, piece: bytes) -> None:
        self._url += piece
        if len(self._url) > _MAX_LINE_BYTES:
            raise HttpParserError
        self._unreported -= len(piece)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._lines += 1
        if (size := len(name) + len(value)) > _MAX_LINE_BYTES or self._lines > _MAX_HEADERS:
            raise HttpParserError
        self._unreported -= size
        key, text = name.decode().lower(), value.strip().decode(errors="surrogateescape")
        self._headers[key] = f"{self._headers[key]}, {text}" if key in self._headers else text

    def on_headers_complete(self) -> None:
        llhttp, url = self._llhttp, parse_url(self._url)
        self._latest = Incoming(
            llhttp.get_method().decode(),
            url.path or b"/",
            url.query or b"",
            self._headers,
            llhttp.get_http_version(),
            llhttp.should_keep_alive(),
            [],
        )
        self.requests.append(self._latest)
        self._headers, self._unreported = {}, 0

    def on_body(self, piece: bytes) -> None:
        self._latest.pieces.append(piece)
        self._unreported = 0

    def on_message_complete(self) -> None:
        self._latest.is_complete = True
        self._url, self._lines, self._unreported = b"", 0, 0
        self._headers.clear()  # These are trailers.
