"""What a route's handler takes and gives."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import orjson
from starlette.types import Receive


@dataclass(slots=True)
class Request:
    path: dict[str, str]
    """The values of the route's variables."""
    query: bytes
    headers: dict[str, str]
    receive: Receive
    body: bytes = b""
    held: int = 0
    """The bytes of memory that it answers for."""


@dataclass(slots=True)
class Response:
    body: bytes
    media_type: bytes = b"application/json"
    status: int = 200
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)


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
