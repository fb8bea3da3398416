"""Publishing the prediction for each frame or message to an MQTT topic."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson
from sqlalchemy.exc import DBAPIError

from cueline.daemon import extras
from cueline.daemon.addresses import MQTT_SCHEMES, Address
from cueline.daemon.serve import json_response
from cueline.daemon.serve.router import Router
from cueline.daemon.settings import StreamSettings
from cueline.daemon.sources.base import Message
from cueline.daemon.sources.broker import prepared_client, server_of
from cueline.daemon.sources.state import StateReporter
from cueline.store.database import explain
from cueline.store.errors import CuelineError
from cueline.store.records import SourceState
from cueline.store.store import Store

if TYPE_CHECKING:
    from paho.mqtt.client import Client

_MAX_BACKOFF_SECONDS = 30
_MAX_ECHOED_BYTES = 2**14


class Publisher:
    """While the broker is away, a bounded number of predictions wait in memory."""

    def __init__(
        self, store: Store, stream: StreamSettings, ca_file: Path | None, live: Callable[[], Router]
    ) -> None:
        self._address, self._live = Address(stream.publish or ""), live
        self._silence, self._client = stream.silence, None
        self.name = f"{self._address.name} (predictions)"
        self._reporter = StateReporter(store, self.name)
        self._problem: str | None = None
        try:
            _refuse_loop(self._address, stream.sources)
            self._client = self._prepared(ca_file)
        except (CuelineError, OSError) as error:
            self._problem = str(error)

    def publish(self, source: str, message: Message) -> None:
        if not self._client:
            return
        try:
            for answer in self._answers(source, message):
                payload = orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)
                self._client.publish(self._address.topic, payload, qos=1)
        except Exception as error:  # Whatever it was, the sample must still be stored.
            self._problem = f"A prediction failed: {explain(error)}"

    def run_until(self, stop: threading.Event) -> None:
        if self._client:
            self._client.loop_start()
        worked_at = time.monotonic()
        while not stop.wait(0.5):
            state, problem = SourceState.CONNECTING, self._problem
            if problem:
                state = SourceState.FAILED
            elif self._client and self._client.is_connected():
                state, worked_at = SourceState.PUBLISHING, time.monotonic()
            with suppress(CuelineError, DBAPIError):
                self._reporter.report(state, problem, time.monotonic() - worked_at > self._silence)
        if self._client:
            self._client.disconnect()
            self._client.loop_stop()

    def _answers(self, source: str, message: Message) -> list[dict[str, Any]]:
        samples, router = message.samples, self._live()
        assert samples is not None
        arrays = router.predict(samples.x, samples.context).named(router.spec, samples.size)
        about: dict[str, Any] = {"source": source, "time": message.received}
        about |= {"topic": message.topic} if message.topic else {}
        answers = json_response.answers(router.spec, router.version, arrays)
        is_echoed = len(message.content) <= _MAX_ECHOED_BYTES and not router.spec.is_image
        inputs = _rows(message.content, len(answers)) if is_echoed else [{}] * len(answers)
        return [{**one, **row, **about} for one, row in zip(answers, inputs, strict=True)]

    def _prepared(self, ca_file: Path | None) -> Client:
        client = prepared_client(self._address, ca_file)
        client.reconnect_delay_set(max_delay=_MAX_BACKOFF_SECONDS)
        client.on_connect = lambda _c, _d, _f, reason, _p: self._answered("connection", reason)
        client.on_publish = lambda _c, _d, _i, reason, _p: self._answered("prediction", reason)
        client.on_connect_fail = client.on_disconnect = self._lost
        return client

    def _answered(self, what: str, reason: Any) -> None:
        self._problem = f"The broker refused the {what}: {reason}." if reason.is_failure else None

    def _lost(self, *_: Any) -> None:
        self._problem = self._problem or "There is no connection to the broker."


def _rows(content: bytes, count: int) -> list[dict[str, Any]]:
    """What each answer repeats of a JSON message, so that a pipeline can match the two."""
    rows = orjson.loads(content)
    return [{"input": row} for row in (rows if isinstance(rows, list) else [rows] * count)]


def _refuse_loop(target: Address, sources: Sequence[str]) -> None:
    matches = extras.require("paho.mqtt.client").topic_matches_sub
    for source in map(Address, sources):
        is_topic = source.scheme in MQTT_SCHEMES and matches(source.topic, target.topic)
        if is_topic and server_of(source)[0] == server_of(target)[0]:
            raise CuelineError(f"{source.name} would read these predictions. Choose another topic.")
