"""What a route's handler takes and gives."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson


class RefusalError(Exception):
    """A failure that has a status of its own."""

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
    held: int = 0
    """The bytes of memory that it answers for."""


@dataclass(slots=True)
class Response:
    body: bytes
    media_type: str = "application/json"
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Callable[[Request], Awaitable[Response]]
    changes: bool = False
    """Then it takes the token."""
    public: bool = False
    """Then it takes none on any address, since probes of health seldom can send one."""
    page: bool = False
    """Then it is for a browser, which may give the token as a password."""


def json(message: Any) -> Response:
    return Response(orjson.dumps(message))
