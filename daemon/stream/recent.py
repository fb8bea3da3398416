"""The stored samples that stand for a domain as it is now."""

import numpy as np

from cueline.store.repositories.stream import Recent
from cueline.store.store import Store

_LATEST = 5_000
_NEWEST = 40


def recent_samples(store: Store, domain: float) -> Recent:
    """If most of the newest are held, something has changed, and only the held ones count."""
    recent = store.stream.recent(domain, _LATEST)
    held = recent.held[-_NEWEST:].sum() > _NEWEST / 2
    return recent[recent.held] if held else recent


def is_held(recent: Recent) -> bool:
    return bool(len(recent) and recent.held.all())


def replayed_ids(store: Store, memory: str, domain: float | None = None) -> np.ndarray:
    """The ids in a replay buffer whose inputs are still stored, perhaps of one domain alone."""
    buffer = store.blobs.get_arrays(memory)
    ids = buffer["id"] if domain is None else buffer["id"][buffer["domain"] == domain]
    return ids[store.retention.unexpired(ids)]
