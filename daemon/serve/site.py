"""Serving HTML pages. They are rendered in other processes, so that no prediction waits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol
from urllib.parse import parse_qsl

from cueline.daemon.serve.executors import BoundedExecutor, processes
from cueline.daemon.serve.http.auth import Access
from cueline.daemon.serve.http.messages import RefusalError, Request, Response, Route

_MAX_FORM_BYTES = 2**16
_MAX_WAIT_SECONDS = 30
# No page may frame this one, and no script may run but the one that the page itself names.
_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src 'self' data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'"
)
_HEADERS = {
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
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
    content: str | bytes
    """HTML, or a JPEG image."""
    status: int = 200
    location: str | None = None
    nonce: str | None = None
    """That of its script, if it has one."""

    def response(self) -> Response:
        script = f"; script-src 'nonce-{self.nonce}'" if self.nonce else ""
        headers = _HEADERS | {"content-security-policy": _POLICY + script}
        headers |= {"location": self.location} if self.location else {}
        if isinstance(self.content, bytes):
            return Response(self.content, "image/jpeg", self.status, headers)
        body = self.content.encode(errors="replace")
        return Response(body, "text/html; charset=utf-8", self.status, headers)


@dataclass(frozen=True)
class Site:
    paths: tuple[str, ...]
    forms: tuple[str, ...]
    answer: Callable[[PageRequest], Page]
    """It must be picklable."""


class Dashboard(Protocol):
    """It must be picklable."""

    def of(self, name: str) -> Site: ...

    def overview(self, faults: Mapping[str, str]) -> Site:
        """The page of several projects. `faults` says why some are not served."""


def page_executor() -> BoundedExecutor:
    return BoundedExecutor(partial(processes, 2), 2, _MAX_WAIT_SECONDS)


class Pages:
    def __init__(self, site: Site, access: Access, executor: BoundedExecutor) -> None:
        self._site, self._access, self._executor = site, access, executor

    def all(self) -> list[Route]:
        pages = [self._route("GET", path) for path in self._site.paths]
        return pages + [self._route("POST", path) for path in self._site.forms]

    def _route(self, method: str, path: str) -> Route:
        async def page(request: Request) -> Response:
            parsed = self._parse(path, request, posted=method == "POST")
            return (await self._executor.run(self._site.answer, parsed)).response()

        return Route(method, path, page, page=True)

    def _parse(self, path: str, request: Request, posted: bool) -> PageRequest:
        if len(text := request.body if posted else request.query) > _MAX_FORM_BYTES:
            raise RefusalError(413, f"A form may have {_MAX_FORM_BYTES:,} bytes at most.")
        fields = dict(parse_qsl(text.decode(errors="replace")))
        in_form = self._access.is_token(fields.pop("token", "").strip().encode()) and posted
        return PageRequest(
            path, fields, posted, in_form or self._access.has_token(request.headers, True)
        )
