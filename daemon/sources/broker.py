"""Connecting to an MQTT broker."""

import ssl
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from cueline.daemon import extras
from cueline.daemon.addresses import Address
from cueline.daemon.sources.base import MAX_WAITING

if TYPE_CHECKING:
    from paho.mqtt.client import Client

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_SECONDS = 30


def prepared_client(
    address: Address, ca_file: Path | None, client_id: str = "", **connection: Any
) -> Client:
    """An MQTT 5 client that knows where to connect, but has not connected yet."""
    paho, parts = extras.require("paho.mqtt.client"), address.resolved()
    client = paho.Client(
        paho.CallbackAPIVersion.VERSION2, client_id, protocol=paho.MQTTv5, manual_ack=True
    )
    client.max_queued_messages_set(MAX_WAITING)
    if parts.username:
        client.username_pw_set(unquote(parts.username), parts.password and unquote(parts.password))
    if parts.scheme == "mqtts":
        client.tls_set_context(ssl.create_default_context(cafile=ca_file))
    client.connect_async(*server_of(address), _KEEPALIVE_SECONDS, **connection)
    return client


def server_of(address: Address) -> tuple[str | None, int]:
    parts = address.resolved()
    return parts.hostname, parts.port or _PORTS[parts.scheme]
