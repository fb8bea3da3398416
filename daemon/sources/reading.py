"""Reading all of a project's sources in the background."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cueline.daemon import addresses
from cueline.daemon.addresses import Address
from cueline.daemon.serve.background import in_background
from cueline.daemon.serve.router import Router
from cueline.daemon.settings import Settings
from cueline.daemon.sources.base import Source
from cueline.daemon.sources.feed import Feed
from cueline.daemon.sources.mqtt import Topic
from cueline.daemon.sources.payloads import Payloads
from cueline.daemon.sources.publisher import Publisher
from cueline.daemon.sources.recorder import Recorder
from cueline.daemon.sources.rtsp import Camera
from cueline.daemon.stream.ingest import needs_context
from cueline.store.store import Store

_STOP_SECONDS = 2
"""A reader that is still connecting cannot be interrupted, and has nothing to lose."""


@contextmanager
def reading(
    store: Store, settings: Settings, path: Callable[[Path], Path], live: Callable[[], Router]
) -> Iterator[None]:
    """`path` resolves a configured path, and `live` gives the version that answers."""
    stream, spec = settings.stream, live().spec
    ca_file = stream.ca_file and path(stream.ca_file)

    def source(address: Address) -> Source:
        if address.scheme == "rtsp":
            return Camera(address, spec, settings.data)
        # A copy of the project has another fingerprint, so it cannot take this one's messages.
        owner = f"{store.ownership.identity()} {store.db.fingerprint()}"
        return Topic(address, ca_file, owner, Payloads(spec, settings, needs_context(store, spec)))

    recorder = Recorder(store, spec, settings.retention, path(stream.rejected))
    publishers = [Publisher(store, stream, ca_file, live)] if stream.publish else []
    publish = publishers[0].publish if publishers else lambda *_: None
    names = addresses.names(stream.sources)
    feeds = [
        Feed(name, source(Address(text)), store, recorder, stream.silence, publish)
        for name, text in zip(names, stream.sources, strict=True)
    ]
    store.sources.register([*names, *(publisher.name for publisher in publishers)])
    # Readers stop last, so that they still acknowledge the last messages that were stored.
    with (
        in_background(*(each.run_until for each in publishers), patience=_STOP_SECONDS),
        in_background(*(feed.read_until for feed in feeds), patience=_STOP_SECONDS),
        in_background(*(feed.store_until for feed in feeds)),
    ):
        yield
