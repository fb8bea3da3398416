"""An MQTT topic. The broker keeps each message for us until we acknowledge it."""

import hashlib
import secrets
from collections import deque
from collections.abc import Callable, Generator
from functools import partial
from typing import TYPE_CHECKING, Any

from cueline.daemon import extras
from cueline.daemon.addresses import Address
from cueline.daemon.sources.base import BATCH, MAX_WAITING, Message, now
from cueline.daemon.sources.broker import prepared_client
from cueline.daemon.sources.payloads import Payloads
from cueline.daemon.stream.validate import BadInputError
from cueline.store.errors import CuelineError

if TYPE_CHECKING:
    from pathlib import Path

    from paho.mqtt.client import Client, MQTTMessage

_SESSION_SECONDS = 7 * 86_400
_IDLE_SECONDS, _BUSY_SECONDS = 0.5, 0.005


class Topic:
    can_wait = True

    def __init__(
        self, address: Address, ca_file: Path | None, owner: str, payloads: Payloads
    ) -> None:
        """`owner` names the store, so that its session at the broker outlasts a restart."""
        self._address, self._ca_file, self._payloads = address, ca_file, payloads
        self._client_id = f"cueline{_hash(f'{owner} {address.topic}'.encode()).hex()}"

    def read(self) -> Generator[Message | None]:
        """Each connection has its own client, since a packet's id means nothing on a later one."""
        connection = _Connection(self._client(), self._address.topic)
        try:
            while True:
                for packet in connection.receive():
                    yield self._message(packet, partial(connection.stored.append, packet))
                if connection.is_subscribed:
                    yield None
        finally:
            connection.close()

    def _client(self) -> Client:
        paho = extras.require("paho.mqtt.client")
        properties = paho.Properties(paho.PacketTypes.CONNECT)
        properties.SessionExpiryInterval, properties.ReceiveMaximum = _SESSION_SECONDS, MAX_WAITING
        session = {"clean_start": False, "properties": properties}
        return prepared_client(self._address, self._ca_file, self._client_id, **session)

    def _message(self, packet: MQTTMessage, acknowledge: Callable[[], None]) -> Message:
        payload = bytes(packet.payload)
        digest = _hash(packet.topic.encode() + b"\0" + payload)
        message = partial(
            Message,
            received=(received := now()),
            content=payload,
            topic=packet.topic,
            delivery=f"{packet.mid} {digest.hex()}" if packet.qos else None,
            is_redelivery=packet.dup,
            acknowledge=acknowledge,
        )
        try:
            samples, has_context = self._payloads.read(payload, received)
        except BadInputError as error:
            return message(None, problem=str(error))
        # A message that says when or where it was taken is the same if its publisher repeats it.
        # Any other is a new reading each time.
        return message(samples, key=digest if has_context else secrets.token_bytes(len(digest)))


class _Connection:
    """Only the thread that reads uses the client. Others append to `stored`."""

    def __init__(self, client: Client, topic: str) -> None:
        self._client, self._topic = client, topic
        self._arrived: list[MQTTMessage] = []
        self._unacknowledged, self._refusal = 0, ""
        self.stored: deque[MQTTMessage] = deque()
        self.is_subscribed = False
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = lambda _client, _data, packet: self._arrived.append(packet)
        client.reconnect()

    def receive(self) -> list[MQTTMessage]:
        self._acknowledge()
        # With a batch outstanding, the broker may be waiting for its acknowledgement.
        lost = self._client.loop(_BUSY_SECONDS if self._unacknowledged >= BATCH else _IDLE_SECONDS)
        if lost or self._refusal:
            raise CuelineError(self._refusal or "The connection to the broker was lost.")
        arrived, self._arrived = self._arrived, []
        self._unacknowledged += len(arrived)
        return arrived

    def close(self) -> None:
        self._acknowledge()
        self._client.disconnect()

    def _acknowledge(self) -> None:
        while self.stored:
            packet = self.stored.popleft()
            self._client.ack(packet.mid, packet.qos)
            self._unacknowledged -= 1

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: Any, _: Any) -> None:
        from paho.mqtt.subscribeoptions import SubscribeOptions

        if reason.is_failure:
            self._refusal = f"The broker refused the connection: {reason}."
            return
        # A retained message is old, and would come again with each connection.
        options = SubscribeOptions(qos=1, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        client.subscribe(self._topic, options=options)

    def _on_subscribe(self, _client: Client, _data: Any, _id: int, reasons: Any, _: Any) -> None:
        self.is_subscribed = not reasons[0].is_failure
        if not self.is_subscribed:
            self._refusal = f"The broker refused the subscription: {reasons[0]}."


def _hash(content: bytes) -> bytes:
    """Eight bytes keep a client's id within the 23 characters that every broker takes."""
    return hashlib.sha256(content).digest()[:8]
