"""HTTP: which handler a path has, and how its answer or failure goes out."""

import errno
import logging
import time

import orjson
from sqlalchemy.exc import DBAPIError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import compile_path
from starlette.types import Receive, Scope, Send

from cueline.daemon.serve.access import Access
from cueline.daemon.serve.bodies import Bodies, packed, wanted_encoding
from cueline.daemon.serve.lanes import BusyError
from cueline.daemon.serve.messages import Request, Response, Route
from cueline.daemon.serve.metrics import Metrics
from cueline.daemon.stream.validate import BadInputError
from cueline.store.errors import CuelineError, FullError, NotFoundError

log = logging.getLogger(__name__)
_WORTH_PACKING = 1024


class App:
    """Bare ASGI, since a framework's layers take as long as a small model does."""

    def __init__(
        self, routes: list[Route], access: Access, bodies: Bodies, metrics: Metrics
    ) -> None:
        self._routes = [(compile_path(route.path)[0], route) for route in routes]
        self._access = access
        self._bodies = bodies
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, name = time.perf_counter(), "unknown"
        headers = {
            key.decode("latin-1"): value.decode("latin-1") for key, value in scope["headers"]
        }
        request = Request({}, scope["query_string"], headers, receive)
        try:
            route, request.path = self._find(scope["method"], scope["path"])
            name = route.handler.__name__
            self._access.check(route, headers)
            if route.method == "POST":
                request.body = await self._bodies.receive(request)
            response = await route.handler(request)
        except Exception as error:
            response = _failure(error)
        finally:
            self._bodies.release(request)
        body, sent = response.body, response.headers
        if len(body) > _WORTH_PACKING and (encoding := wanted_encoding(headers)):
            body = await run_in_threadpool(packed, body, encoding)
            sent += [(b"content-encoding", encoding.encode()), (b"vary", b"accept-encoding")]
        sent += [(b"content-type", response.media_type), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": response.status, "headers": sent})
        await send({"type": "http.response.body", "body": body})
        self._metrics.time_request(name, response.status, time.perf_counter() - began)

    def _find(self, method: str, path: str) -> tuple[Route, dict[str, str]]:
        allowed = []
        for pattern, route in self._routes:
            if match := pattern.match(path.rstrip("/") or "/"):
                if route.method == ("GET" if method == "HEAD" else method):
                    return route, match.groupdict()
                allowed.append(route.method)
        if allowed:
            raise HTTPException(
                405, f"Use {' or '.join(allowed)} here.", {"allow": ", ".join(allowed)}
            )
        raise NotFoundError("There is no such route. /docs lists them.")


def _failure(error: Exception) -> Response:
    message, headers = str(error), {}
    match error:
        case HTTPException():
            status, message, headers = error.status_code, error.detail, dict(error.headers or {})
        case BusyError():
            status, headers = 503, {"retry-after": "1"}
        case DBAPIError():
            status, message, headers = 503, "The database does not answer.", {"retry-after": "5"}
        case FullError() | OSError(errno=errno.ENOSPC):
            status = 507
        case BadInputError() | ClientDisconnect():
            status = 400
        case NotFoundError():
            status = 404
        case CuelineError():
            status = 500
        case _:
            log.error("A request failed.", exc_info=error)
            status, message = 500, "The server failed; its log says why."
    body = orjson.dumps({"error": message.encode(errors="replace").decode()})
    return Response(
        body, status=status, headers=[(k.encode(), v.encode()) for k, v in headers.items()]
    )
