"""Dispatching requests to their handlers, and mapping errors to HTTP statuses."""

import asyncio
import errno
import logging
import re
import time
from functools import lru_cache

import orjson
from aiohttp import web
from sqlalchemy.exc import DBAPIError

from cueline.daemon.serve.executors import BusyError
from cueline.daemon.serve.http.auth import Access
from cueline.daemon.serve.http.bodies import Bodies, compress, wanted_encoding
from cueline.daemon.serve.http.messages import RefusalError, Request, Response, Route
from cueline.daemon.serve.metrics import Metrics
from cueline.daemon.serve.schemas import Failure
from cueline.daemon.stream.validate import BadInputError
from cueline.store.errors import CuelineError, ForeignError, FullError, NotFoundError

log = logging.getLogger(__name__)
_MIN_COMPRESSED_BYTES = 1024


class App:
    """A low-level aiohttp handler, since a framework's layers take as long as a small model."""

    def __init__(
        self, routes: list[Route], access: Access, bodies: Bodies, metrics: Metrics
    ) -> None:
        self._routes = [(_pattern(route.path), route) for route in routes]
        self._find = lru_cache(64)(self._search)
        self._access = access
        self._bodies = bodies
        self._metrics = metrics

    async def answer(self, raw: web.BaseRequest) -> web.Response:
        began, name, headers = time.perf_counter(), "unknown", raw.headers
        query = raw.rel_url.raw_query_string.encode(errors="surrogateescape")
        request = Request({}, query, headers)
        try:
            route, request.path = self._find(raw.method, raw.path)
            name = route.handler.__name__
            self._access.check(route, headers)
            if route.method == "POST":
                request.body = await self._bodies.receive(request, raw)
            response = await route.handler(request)
        except Exception as error:
            response = _failure(error)
        finally:
            self._bodies.release(request)
        body, sent = response.body, response.headers
        if len(body) > _MIN_COMPRESSED_BYTES and (encoding := wanted_encoding(headers)):
            body = await asyncio.to_thread(compress, body, encoding)
            sent |= {"content-encoding": encoding, "vary": "accept-encoding"}
        sent |= {"content-type": response.media_type, "server": "cueline"}
        self._metrics.time_request(name, response.status, time.perf_counter() - began)
        return web.Response(body=body, status=response.status, headers=sent)

    def _search(self, method: str, path: str) -> tuple[Route, dict[str, str]]:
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
