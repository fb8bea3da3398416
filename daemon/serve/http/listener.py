"""HTTP connections: how many may be open, how long they may idle, and how they end."""

import asyncio
import logging
import math
import os
import socket
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web
from aiohttp.http import HttpProcessingError

from cueline.daemon.serve.http.bodies import CLIENT_TIMEOUT_SECONDS

GRACE_SECONDS = 5
"""How long open requests may take to finish once the server is told to stop."""
_MAX_LINE_BYTES = 2**14
_MAX_HEADERS = 100
_MAX_CONNECTIONS = 10_000
_SHARE_OF_FILE_LIMIT = 0.75
"""The rest of `ulimit -n` stays free for the database, blobs and child processes."""
_BACKLOG = 2048
_THREADS = 40
"""Above asyncio's default, which scrapes that wait for the database could exhaust."""
_POLL_SECONDS = 0.1

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def _is_server_error(record: logging.LogRecord) -> bool:
    """Malformed requests are not logged, since they could fill the disk or reveal a token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


log = logging.getLogger(__name__)
log.addFilter(_is_server_error)


class Listener:
    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._stopping = False
        self._idle_since: dict[web.RequestHandler, float] = {}
        """Infinite for a connection whose request is being answered."""

    async def serve(self, listening: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(_THREADS))
        server = web.Server(
            self._handle,
            logger=log,
            access_log=None,
            auto_decompress=False,
            keepalive_timeout=CLIENT_TIMEOUT_SECONDS,  # Runs until the headers are complete.
            max_line_size=_MAX_LINE_BYTES,
            max_field_size=_MAX_LINE_BYTES,
            max_headers=_MAX_HEADERS,
        )
        accepting = await loop.create_server(
            lambda: self._accept(server), sock=listening, backlog=_BACKLOG
        )
        while not self._stopping:
            await asyncio.sleep(_POLL_SECONDS)
        accepting.close()
        # aiohttp's own shutdown stops reading, which would cut off a request that is uploading.
        deadline = loop.time() + GRACE_SECONDS
        while self._is_busy(server) and loop.time() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        server.pre_shutdown()
        await server.shutdown(_POLL_SECONDS)

    def stop(self) -> None:
        """Safe in a signal handler, in another thread, and before `serve`."""
        self._stopping = True

    def _accept(self, server: web.Server) -> web.RequestHandler:
        """At the limit, the connection that has idled longest makes room for the new one."""
        now = time.monotonic()
        transports = _transports(server)
        self._idle_since = {c: self._idle_since.get(c, now) for c in transports}
        limit = min(os.sysconf("SC_OPEN_MAX") * _SHARE_OF_FILE_LIMIT, _MAX_CONNECTIONS)
        if len(transports) >= limit:
            transports[min(transports, key=self._idle_since.__getitem__)].abort()
        return server()

    def _is_busy(self, server: web.Server) -> bool:
        unsent = (transport.get_write_buffer_size() for transport in _transports(server).values())
        return math.inf in self._idle_since.values() or any(unsent)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self._idle_since[request.protocol] = math.inf
        try:
            response = await self._handler(request)
        finally:
            self._idle_since[request.protocol] = time.monotonic()
        if self._stopping:
            response.force_close()
        return response


def _transports(server: web.Server) -> dict[web.RequestHandler, asyncio.Transport]:
    """The transports of the connections that are still open."""
    return {
        connection: transport
        for connection in server.connections
        if (transport := connection.transport) and not transport.is_closing()
    }
