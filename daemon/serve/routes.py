"""What each of a project's HTTP routes does."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version as installed_version
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import parse_qsl

from cueline.daemon.serve import examples, openapi, protocol, schemas
from cueline.daemon.serve.executors import writing_executor
from cueline.daemon.serve.hot_swap import HotSwap
from cueline.daemon.serve.http.auth import is_loopback, names_loopback
from cueline.daemon.serve.http.messages import BINARY, JSON, Request, Response, Route, json
from cueline.daemon.serve.inference import Inference
from cueline.daemon.serve.ingest import Ingester
from cueline.daemon.serve.router import Router
from cueline.daemon.settings import Settings
from cueline.daemon.stream.validate import BadInputError
from cueline.daemon.text import printable
from cueline.store.errors import NotFoundError
from cueline.store.records import Receipt

if TYPE_CHECKING:
    from cueline.daemon.serve.uploads import Upload

_MAX_DIGITS = 18


class Routes:
    def __init__(
        self,
        settings: Settings,
        hot_swap: HotSwap,
        ingester: Ingester,
        inference: Inference,
        others: Sequence[Route] = (),
        prefix: str = "",
    ) -> None:
        """`others` are served and documented along with these, and all lie under `prefix`."""
        self._name, self._serve = settings.name, settings.serve
        self._hot_swap, self._ingester, self._inference = hot_swap, ingester, inference
        self._others, self._prefix = others, prefix
        # Its own thread, so that a database which stalls holds up no other project's samples.
        self.writing = writing_executor()

    def all(self) -> list[Route]:
        models = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")
        tensors: dict[str, Any] = {"body": schemas.InferRequest, "example": examples.tensors}
        samples: dict[str, Any] = {"body": schemas.SamplesBody, "example": examples.samples}
        labels: dict[str, Any] = {"body": schemas.LabelsBody, "example": examples.labels}
        return [
            *(
                Route("POST", f"{model}/infer", self.infer, media_types=(JSON, BINARY), **tensors)
                for model in models
            ),
            Route("POST", "/predict", self.predict, schemas.PredictQuery, **samples),
            Route("POST", "/ingest", self.ingest, schemas.IngestQuery, writes=True, **samples),
            Route("POST", "/label", self.label, schemas.FileQuery, writes=True, **labels),
            *(Route("GET", f"{model}/ready", self.model_ready) for model in models),
            *(Route("GET", model, self.metadata) for model in models),
            *self._others,
            Route("GET", "/openapi.json", self.schema),
            Route("GET", "/docs", self.docs, media_types=("text/html",)),
        ]

    async def infer(self, request: Request) -> Response[schemas.InferAnswer]:
        """Predict, in the Open Inference Protocol. Tensors may be JSON or binary."""
        if b"context=" in request.query:
            raise BadInputError("Here the context is an input tensor; ?context= is for /predict.")
        router = await self._router(**request.path)
        reply = await self._inference.infer(router, request.body, _json_length(request))
        if reply.json_length is None:
            return Response(reply.body)
        length = {protocol.JSON_LENGTH: str(reply.json_length)}
        return Response(reply.body, BINARY, headers=length)

    async def predict(
        self, request: Request
    ) -> Response[schemas.PredictAnswer | list[schemas.PredictAnswer]]:
        """Predict for an image file, a JSON row, a list of rows, a table or arrays."""
        query = _query(request, schemas.PredictQuery)
        router = await self._router(self._name, query.get("version"))
        return Response((await self._inference.predict(router, self._upload(request, query))).body)

    async def ingest(self, request: Request) -> Response[schemas.IngestAnswer]:
        """Add samples to the stream, the example's too. The answer comes once they are on disk."""
        upload = self._upload(request, _query(request, schemas.IngestQuery))
        upload = replace(upload, predicting=False)
        samples, _ = await self._inference.read(upload, self._hot_swap.live.spec)
        new = await self.writing.run(self._ingester.store, samples)
        return json({"samples": len(samples), "new": new})

    async def label(self, request: Request) -> Response[Receipt]:
        """Give labels: by the ids from `cueline ask`, or as whole labelled samples."""
        upload = self._upload(request, {**_query(request, schemas.FileQuery)})
        return json(await self.writing.run(self._ingester.label, upload))

    async def model_ready(self, request: Request) -> Response[dict[str, str | bool]]:
        """Whether the version can predict."""
        await self._router(**request.path)
        return json({"name": self._name, "ready": True})

    async def metadata(self, request: Request) -> Response[schemas.ModelMetadata]:
        """The version's tensors and classes."""
        return json(protocol.metadata(self._name, await self._router(**request.path)))

    async def schema(self, request: Request) -> Response[openapi.Schema]:
        """These routes as an OpenAPI document."""
        return json(await self._document(request))

    async def docs(self, request: Request) -> Response:
        """These routes as a page."""
        page = openapi.page(await self._document(request))
        return Response(page.encode(errors="replace"), "text/html; charset=utf-8")

    async def _document(self, request: Request) -> openapi.Schema:
        live, host = self._hot_swap.live, request.headers.get("host", "127.0.0.1")
        needs_context = await asyncio.to_thread(self._ingester.needs_context)
        served = openapi.Served(
            self._name,
            live,
            f"http://{printable(host)}{self._prefix}",
            examples.context_for(live.manifest) if needs_context else None,
            str(self._serve.token_file.expanduser()),
            is_loopback(self._serve.host) and names_loopback(host),
        )
        document = openapi.document(self.all(), installed_version("cueline"), served)
        return document | ({"servers": [{"url": self._prefix}]} if self._prefix else {})

    async def _router(self, name: str, version: str | None = None) -> Router:
        live = self._hot_swap.live
        if name != self._name:
            raise NotFoundError(f"There is no model {name!r:.80}; this server's is {self._name!r}.")
        if version is None or version == str(live.version):
            return live
        if not version.isdecimal() or len(version) > _MAX_DIGITS:
            raise NotFoundError(f"There is no version {version!r:.80}; versions are numbers.")
        return await asyncio.to_thread(self._hot_swap.other, int(version))

    def _upload(self, request: Request, query: schemas.IngestQuery) -> Upload:
        from cueline.daemon.serve.uploads import Upload  # The readers are slow to import.

        if request.headers.get("content-type", "").startswith("multipart/"):
            raise BadInputError("Send the file as the whole body: curl --data-binary @FILE.")
        name, context = query.get("name", ""), query.get("context")
        return Upload(
            request.body, self._serve.max_body_bytes, _json_length(request), name, context
        )


def _json_length(request: Request) -> int | None:
    if (length := request.headers.get(protocol.JSON_LENGTH)) is None:
        return None
    if not length.isdecimal() or len(length) > _MAX_DIGITS:
        raise BadInputError("Inference-Header-Content-Length must be a number of bytes.")
    return int(length) or None


def _query[Query: schemas.FileQuery](request: Request, schema: type[Query]) -> Query:
    """A misspelt name is refused, since a missing context would silently change the routing."""
    # The plus in a time's UTC offset must not be decoded as a space.
    text = re.sub(r"(:\d\d(?:\.\d+)?)\+", r"\1%2B", request.query.decode("latin-1"))
    query, known = dict(parse_qsl(text)), schema.__annotations__
    if unknown := sorted(query.keys() - known):
        raise BadInputError(f"There is no parameter {unknown[0]!r:.80}; use {', '.join(known)}.")
    return cast(Query, query)
