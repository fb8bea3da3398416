"""The routes that concern the whole server, rather than one project."""

import asyncio
from collections.abc import Collection
from importlib.metadata import version as installed_version

from cueline.daemon.serve.http.messages import Request, Response, Route, json
from cueline.daemon.serve.metrics import Metrics


class ServerRoutes:
    def __init__(self, names: Collection[str], metrics: Metrics) -> None:
        self._names, self._metrics = names, metrics
        self._release = installed_version("cueline")

    def all(self) -> list[Route]:
        return [
            Route("GET", "/v2/health/live", self.live, public=True),
            Route("GET", "/v2/health/ready", self.ready, public=True),
            Route("GET", "/v2/models", self.models),
            Route("GET", "/v2", self.server),
            Route("GET", "/metrics", self.metrics, media_types=("text/plain",)),
        ]

    async def live(self, _request: Request) -> Response[dict[str, bool]]:
        """Whether the server runs."""
        return json({"live": True})

    async def ready(self, _request: Request) -> Response[dict[str, bool]]:
        """Whether the server can predict. It listens only once it can."""
        return json({"ready": True})

    async def models(self, _request: Request) -> Response[dict[str, list[str]]]:
        """The names of the served models."""
        return json({"models": list(self._names)})

    async def server(self, _request: Request) -> Response[dict[str, str | list[str]]]:
        """The server's name, release and extensions."""
        return json(
            {"name": "cueline", "version": self._release, "extensions": ["binary_tensor_data"]}
        )

    async def metrics(self, _request: Request) -> Response:
        """Metrics for Prometheus."""
        text = await asyncio.to_thread(self._metrics.render)
        return Response(text, "text/plain; version=0.0.4; charset=utf-8")
