"""The state of a store's cameras and topics, as `status`, the dashboard and Prometheus show it."""

from dataclasses import replace

from cueline.daemon import addresses
from cueline.daemon.settings import StreamSettings
from cueline.store.records import SourceState, SourceStatus
from cueline.store.store import Store

WORKING = (SourceState.READING, SourceState.PUBLISHING)


def source_statuses(store: Store, settings: StreamSettings) -> list[SourceStatus]:
    """The daemon's sources, and any that were added to the settings since it started."""
    found = {each.name: each for each in store.sources.all()}
    if found and not ((trainer := store.control.trainer()) and trainer.address):
        found = {n: replace(s, state=SourceState.STOPPED, problem=None) for n, s in found.items()}
    for name in addresses.names(settings.sources):
        found.setdefault(name, SourceStatus(name, SourceState.STOPPED))
    return list(found.values())
