"""The HTTP routes."""

import hmac
from importlib.metadata import version as installed_version
from typing import Any

import orjson
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from cueline.daemon.serve import protocol
from cueline.daemon.serve.follower import Follower
from cueline.daemon.serve.intake import Intake
from cueline.daemon.serve.router import Router
from cueline.daemon.serve.uploads import Upload
from cueline.daemon.settings import Settings
from cueline.daemon.stream.validate import BadInputError
from cueline.store.errors import CuelineError, NotFoundError
from cueline.store.records import Samples

_SMALL_BODY = 2**15
"""Smaller requests are answered on the event loop: a thread would take longer than they do."""


def create_app(follower: Follower, intake: Intake, token: str, settings: Settings) -> Starlette:
    name, most_bytes = settings.name, int(settings.serve.max_body_mib * 2**20)
    server = {"name": "cueline", "version": installed_version("cueline"), "extensions": []}

    async def router_for(request: Request) -> Router:
        if (asked := request.path_params["name"]) != name:
            raise NotFoundError(f"There is no model {asked!r}; this server's is {name!r}.")
        if (version := request.path_params.get("version")) is None:
            return follower.live
        if not version.isdecimal() or len(version) > 18:
            raise NotFoundError(f"There is no version {version!r}; versions are numbers.")
        return await run_in_threadpool(follower.router, int(version))

    def answer(router: Router, body: bytes) -> bytes:
        parsed = protocol.parse(protocol.decode(body), router.spec)
        prediction = router.predict(parsed.x, parsed.context)
        intake.overhear(Samples(parsed.x, parsed.context))
        return protocol.response(name, router.version, parsed, prediction)

    async def infer(request: Request) -> Response:
        body = await _body(request, most_bytes)
        router = await router_for(request)
        if len(body) <= _SMALL_BODY:
            return _json(answer(router, body))
        return _json(await run_in_threadpool(answer, router, body))

    async def ingest(request: Request) -> Response:
        given = request.headers.get("authorization", "").encode()
        if not hmac.compare_digest(given, f"Bearer {token}".encode()):
            raise HTTPException(401, "Send 'Authorization: Bearer TOKEN', from serve.token_file.")
        body, query = await _body(request, most_bytes), request.query_params
        upload = Upload(body, query.get("name", ""), query.get("context"))
        samples = await run_in_threadpool(upload.read, follower.live.spec, settings.data)
        new = await run_in_threadpool(intake.store, samples)
        return _json(orjson.dumps({"samples": len(samples), "new": new}))

    async def metadata(request: Request) -> Response:
        return _json(orjson.dumps(protocol.metadata(name, await router_for(request))))

    async def ready(request: Request) -> Response:
        await router_for(request)
        return _json(orjson.dumps({"name": name, "ready": True}))

    routes = []
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        routes += [
            Route(f"{model}/infer", infer, methods=["POST"]),
            Route(f"{model}/ready", ready),
            Route(model, metadata),
        ]
    routes += [
        Route("/ingest", ingest, methods=["POST"]),
        _constant("/v2", server),
        _constant("/v2/health/live", {"live": True}),
        _constant("/v2/health/ready", {"ready": True}),
    ]
    failures = (CuelineError, HTTPException, ClientDisconnect, Exception)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _failure))


async def _body(request: Request, most_bytes: int) -> bytes:
    if "inference-header-content-length" in request.headers:
        raise BadInputError("Binary tensors are not supported. Send the data as JSON.")
    size = int(request.headers.get("content-length", 0))
    body = bytearray()
    if size <= most_bytes:
        async for chunk in request.stream():
            body += chunk
            if (size := len(body)) > most_bytes:
                break
    if size > most_bytes:
        raise HTTPException(413, f"The request is over {most_bytes:,} bytes. Send fewer samples.")
    return bytes(body)


def _constant(path: str, message: dict[str, Any]) -> Route:
    async def endpoint(_request: Request) -> Response:
        return _json(orjson.dumps(message))

    return Route(path, endpoint)


def _json(body: bytes, status: int = 200) -> Response:
    return Response(body, status, media_type="application/json")


async def _failure(_request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            status, message = error.status_code, error.detail
        case BadInputError() | ClientDisconnect():
            status, message = 400, str(error)
        case NotFoundError():
            status, message = 404, str(error)
        case CuelineError():
            status, message = 500, str(error)
        case _:
            status, message = 500, "The server failed; its log says why."
    return _json(orjson.dumps({"error": message}), status)
