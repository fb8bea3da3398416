"""Each domain's novelty detector, which is fitted on its replay buffer."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from cueline.daemon.measure.novelty import Detector
from cueline.daemon.measure.similarity import evenly
from cueline.daemon.stream.recent import replayed_ids
from cueline.store.errors import DamagedError
from cueline.store.manifest import Manifest, Spec
from cueline.store.store import Store

_MIN_SAMPLES, _MAX_SAMPLES = 10, 500
_MAX_VALUES = 2**24
_CACHED = 256


def with_detectors(store: Store, manifest: Manifest) -> Manifest:
    """With a stored detector for each replay buffer. Only new buffers need one fitted."""
    keys = {}
    for memory in {domain.memory for domain in manifest.domains.values()}:
        if memory in manifest.detectors:
            keys[memory] = manifest.detectors[memory]
        elif detector := _fit(store, manifest.spec, memory):
            keys[memory] = store.blobs.put_arrays(vars(detector))
    return replace(manifest, detectors=keys)


class Detectors:
    """A cache of loaded detectors, shared between versions."""

    def __init__(self, store: Store) -> None:
        self._stored = lru_cache(_CACHED)(lambda key: Detector(**store.blobs.get_arrays(key)))
        self._fitted = lru_cache(_CACHED)(lambda spec, memory: _fit(store, spec, memory))

    def get(self, manifest: Manifest, memory: str) -> Detector | None:
        """A version of an earlier release has none stored, so its detectors are fitted here."""
        if key := manifest.detectors.get(memory):
            return self._stored(key)
        return self._fitted(manifest.spec, memory)


def _fit(store: Store, spec: Spec, memory: str) -> Detector | None:
    """None if too few samples can be read. A lost sample must not stop answers or increments."""
    with suppress(DamagedError):
        ids = replayed_ids(store, memory)
        if len(ids) >= _MIN_SAMPLES:
            most = min(_MAX_SAMPLES, max(_MAX_VALUES // math.prod(spec.shape), _MIN_SAMPLES))
            ids.sort()
            return Detector.fit(store.ledger.load(ids[evenly(len(ids), most)]).x)
    return None
