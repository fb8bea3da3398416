"""HTTP connections: how many may be open, how long they may idle, and how they end."""

import asyncio
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

from cueline.daemon.serve.http.bodies import CLIENT_TIMEOUT_SECONDS
from cueline.daemon.serve.http.connection import Connection, Handler

GRACE_SECONDS = 5
"""How long open requests may take to finish once the server is told to stop."""
_MAX_CONNECTIONS = 10_000
_SHARE_OF_FILE_LIMIT = 0.75
"""The rest of `ulimit -n` stays free for the database, blobs and child processes."""
_BACKLOG = 2048
_THREADS = 40
"""Above asyncio's default, which scrapes that wait for the database could exhaust."""
_POLL_SECONDS = 0.1
_UNREAD_MILLISECONDS = 60_000
"""How long a client may read nothing of an answer. Only the kernel sees a slow one's progress."""


class Listener:
    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._stopping = False
        self._connections: dict[Connection, None] = {}
        """The oldest comes first."""

    async def serve(self, listening: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(_THREADS))
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # Connections inherit it.
            listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_MILLISECONDS)
        accepting = await loop.create_server(
            lambda: Connection(self._handler, self._admit, self._forget),
            sock=listening,
            backlog=_BACKLOG,
        )
        while not self._stopping:
            since = time.monotonic() - CLIENT_TIMEOUT_SECONDS
            await asyncio.sleep(_POLL_SECONDS)
            for connection in list(self._connections):
                connection.abort_if_idle(since)
        accepting.close()
        for connection in self._connections:
            connection.keep_alive = False
        deadline = loop.time() + GRACE_SECONDS
        while any(each.is_busy for each in self._connections) and loop.time() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        for connection in list(self._connections):
            connection.transport.abort()

    def stop(self) -> None:
        """Safe in a signal handler, in another thread, and before `serve`."""
        self._stopping = True

    def _admit(self, connection: Connection) -> None:
        """At the limit, the connection that has idled longest makes room for the new one."""
        limit = min(os.sysconf("SC_OPEN_MAX") * _SHARE_OF_FILE_LIMIT, _MAX_CONNECTIONS)
        if len(self._connections) >= limit:
            self._forget(oldest := min(self._connections, key=attrgetter("idle_since")))
            oldest.transport.abort()
        self._connections[connection] = None

    def _forget(self, connection: Connection) -> None:
        self._connections.pop(connection, None)
