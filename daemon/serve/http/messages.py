"""Routes, and the requests and responses of their handlers."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from cueline.daemon.serve.examples import Example
from cueline.store.manifest import Spec

JSON, BINARY = "application/json", "application/octet-stream"


class RefusalError(Exception):
    """An error that carries its own HTTP status."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or {}


@dataclass(slots=True)
class Request:
    path: dict[str, str]
    """The values of the route's variables."""
    query: bytes
    headers: Mapping[str, str]
    body: bytes = b""
    reserved_bytes: int = 0
    """How much of the server's memory budget for bodies this request holds."""


@dataclass(slots=True)
class Response[T]:
    """A handler annotated as returning `Response[T]` declares that its JSON has the type `T`."""

    body: bytes
    media_type: str = JSON
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Callable[[Request], Awaitable[Response]]
    query: type | None = None
    body: Any = None
    """The type of a JSON request body."""
    example: Callable[[Spec, float | str | None], Example] | None = None
    """Makes an example request for the served model, given a context if one is needed."""
    media_types: tuple[str, ...] = (JSON,)
    """The media types of a successful answer."""
    writes: bool = False
    """The route changes the store, so it always needs the token."""
    public: bool = False
    """The route never needs the token, because health probes can seldom send it."""
    page: bool = False
    """The route is for browsers, which may send the token as a password."""


def json[T](message: T) -> Response[T]:
    return Response(orjson.dumps(message))
