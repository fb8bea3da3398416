"""Listening, until a signal says to stop."""

import logging
import signal
import socket

import uvicorn

from cueline.daemon.serve.app import create_app
from cueline.daemon.serve.follower import Follower
from cueline.daemon.serve.intake import Intake
from cueline.daemon.settings import Settings
from cueline.store.errors import CuelineError
from cueline.store.store import Store

log = logging.getLogger(__name__)


class Server:
    """Takes its port when created, so that a clash shows before any other work starts."""

    def __init__(self, store: Store, all_settings: Settings, token: str) -> None:
        name, settings = all_settings.name, all_settings.serve
        self._follower = Follower(store, settings.cache)
        self._intake = Intake(store, self._follower.live.spec, settings.learn_from_requests)
        self._socket = listen(settings.host, settings.port)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.address = f"http://{host}:{self._socket.getsockname()[1]}"
        self.url = f"{self.address}/v2/models/{name}"
        app = create_app(self._follower, self._intake, token, all_settings)
        config = uvicorn.Config(
            app,
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=5,
        )
        self._uvicorn = uvicorn.Server(config)

    def serve(self) -> None:
        # Uvicorn raises the signal again once it has stopped; unhandled, that would skip clean-up.
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, lambda *_: self.stop())
        with self._socket, self._follower.following(), self._intake.listening():
            log.info("Serving version %d at %s", self._follower.live.version, self.url)
            self._uvicorn.run([self._socket])

    def stop(self) -> None:
        self._uvicorn.should_exit = True


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise CuelineError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
        ) from None
