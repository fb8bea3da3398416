"""Serving HTML pages. They are rendered in other processes, so that no prediction waits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from urllib.parse import parse_qsl

from cueline.daemon.serve.executors import BoundedExecutor, processes
from cueline.daemon.serve.http.auth import Access
from cueline.daemon.serve.http.messages import RefusalError, Request, Response, Route

_MAX_FORM_BYTES = 2**16
_MAX_WAIT_SECONDS = 30
_HEADERS = {
    # No script may run and no page may frame this one, whatever text the page shows.
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


@dataclass(frozen=True)
class PageRequest:
    path: str
    fields: dict[str, str]
    """The query, or a form's fields without the token."""
    posted: bool
    has_token: bool


@dataclass(frozen=True)
class Page:
    html: str
    status: int = 200
    location: str | None = None


@dataclass(frozen=True)
class Site:
    paths: tuple[str, ...]
    forms: tuple[str, ...]
    answer: Callable[[PageRequest], Page]
    """It must be picklable."""


class Pages:
    def __init__(self, site: Site, access: Access) -> None:
        self._site = site
        self._access = access
        self.executor = BoundedExecutor(partial(processes, 2), 2, _MAX_WAIT_SECONDS)

    def all(self) -> list[Route]:
        pages = [self._route("GET", path) for path in self._site.paths]
        return pages + [self._route("POST", path) for path in self._site.forms]

    def _route(self, method: str, path: str) -> Route:
        async def page(request: Request) -> Response:
            parsed = self._parse(path, request, posted=method == "POST")
            rendered = await self.executor.run(self._site.answer, parsed)
            headers = _HEADERS | ({"location": rendered.location} if rendered.location else {})
            body = rendered.html.encode(errors="replace")
            return Response(body, "text/html; charset=utf-8", rendered.status, headers)

        return Route(method, path, page, page=True)

    def _parse(self, path: str, request: Request, posted: bool) -> PageRequest:
        if len(text := request.body if posted else request.query) > _MAX_FORM_BYTES:
            raise RefusalError(413, f"A form may have {_MAX_FORM_BYTES:,} bytes at most.")
        fields = dict(parse_qsl(text.decode(errors="replace")))
        in_form = self._access.is_token(fields.pop("token", "").strip().encode()) and posted
        return PageRequest(
            path, fields, posted, in_form or self._access.has_token(request.headers, True)
        )
