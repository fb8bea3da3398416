"""Dispatching requests to their handlers, and mapping errors to HTTP statuses."""

import asyncio
import errno
import logging
import re
import time
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import unquote

import orjson
from sqlalchemy.exc import DBAPIError

from cueline.daemon.serve.executors import BusyError
from cueline.daemon.serve.http.auth import Access
from cueline.daemon.serve.http.bodies import Bodies, compress, wanted_encoding
from cueline.daemon.serve.http.connection import More
from cueline.daemon.serve.http.messages import RefusalError, Request, Response, Route
from cueline.daemon.serve.http.parser import Incoming
from cueline.daemon.serve.metrics import Metrics
from cueline.daemon.serve.schemas import Failure
from cueline.daemon.stream.validate import BadInputError
from cueline.store.errors import CuelineError, ForeignError, FullError, NotFoundError

log = logging.getLogger(__name__)
_MIN_COMPRESSED_BYTES = 1024
_MODEL = re.compile(r"/v2/models/([^/]+)")
_SEVERAL = (
    "There is no such route or project. Each project's routes lie under /NAME/, such as "
    "/NAME/predict, and /v2/models lists the names."
)


class Mount:
    """Routes that share a token."""

    def __init__(self, routes: list[Route], access: Access) -> None:
        self._routes = [(_pattern(route.path), route) for route in routes]
        self.access = access

    def find(self, method: str, path: str) -> tuple[Route, dict[str, str]]:
        allowed = []
        for pattern, route in self._routes:
            if match := pattern.fullmatch(path.rstrip("/") or "/"):
                if route.method == ("GET" if method == "HEAD" else method):
                    return route, match.groupdict()
                allowed.append(route.method)
        if allowed:
            raise RefusalError(
                405, f"Use {' or '.join(allowed)} here.", {"allow": ", ".join(allowed)}
            )
        raise NotFoundError("There is no such route. /docs lists them.")


class App:
    def __init__(
        self, root: Mount, projects: Mapping[str, Mount | None], bodies: Bodies, metrics: Metrics
    ) -> None:
        """Each project's routes lie under /NAME/. A project that could not be opened has None."""
        self._root, self._projects = root, projects
        self._find = lru_cache(1024)(self._search)
        self._bodies = bodies
        self._metrics = metrics

    async def answer(self, raw: Incoming, more: More) -> Response:
        began, name, headers = time.perf_counter(), "unknown", raw.headers
        request = Request({}, raw.query, headers)
        try:
            access, route, request.path = self._find(raw.method, raw.path)
            name = route.handler.__name__
            access.check(route, headers)
            if route.method == "POST":
                request.body = await self._bodies.receive(request, raw, more)
            response = await route.handler(request)
        except Exception as error:
            response = _failure(error)
        finally:
            self._bodies.release(request)
        if len(response.body) > _MIN_COMPRESSED_BYTES and (encoding := wanted_encoding(headers)):
            response.body = await asyncio.to_thread(compress, response.body, encoding)
            response.headers |= {"content-encoding": encoding, "vary": "accept-encoding"}
        self._metrics.time_request(name, response.status, time.perf_counter() - began)
        return response

    def _search(self, method: str, quoted: bytes) -> tuple[Access, Route, dict[str, str]]:
        path = unquote(quoted)
        if model := _MODEL.match(path):
            name, rest = model[1], path
        else:
            name, slash, rest = path.removeprefix("/").partition("/")
            name, rest = name if slash and name != "v2" else "", f"/{rest}"
        if name not in self._projects:
            return self._root.access, *self._at_root(method, path)
        if (mount := self._projects[name]) is None:
            raise RefusalError(503, "This project could not be opened. The page at / says why.")
        return mount.access, *mount.find(method, rest)

    def _at_root(self, method: str, path: str) -> tuple[Route, dict[str, str]]:
        try:
            return self._root.find(method, path)
        except NotFoundError:
            if path[1:] in self._projects:  # A page's links are relative.
                raise RefusalError(307, "Add a slash.", {"location": f"{path[1:]}/"}) from None
            if len(self._projects) > 1:
                raise NotFoundError(_SEVERAL) from None
            raise


def _pattern(path: str) -> re.Pattern[str]:
    """Each {variable} stands for one segment."""
    return re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(path)))


def _failure(error: Exception) -> Response:
    message, headers = str(error), {}
    match error:
        case RefusalError():
            status, headers = error.status, error.headers
        case BusyError():
            status, headers = 503, {"retry-after": "1"}
        case DBAPIError():
            status, message, headers = 503, "The database does not answer.", {"retry-after": "5"}
        case ForeignError():
            status = 503
        case FullError() | OSError(errno=errno.ENOSPC):
            status = 507
        case BadInputError():
            status = 400
        case NotFoundError():
            status = 404
        case CuelineError():
            status = 500
        case _:
            log.error("A request failed.", exc_info=error)
            status, message = 500, "The server failed; its log says why."
    body = orjson.dumps(Failure(error=message.encode(errors="replace").decode()))
    return Response(body, status=status, headers=headers)
