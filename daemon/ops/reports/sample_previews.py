"""Small subsets of the stored samples, for display and for comparing versions."""

from contextlib import suppress

import numpy as np

from cueline.daemon.measure.similarity import evenly
from cueline.daemon.stream.recent import replayed_ids
from cueline.store.errors import DamagedError
from cueline.store.manifest import Domain, Spec
from cueline.store.records import BRIDGES, Samples
from cueline.store.store import Store


def of_domain(store: Store, domain: Domain, count: int) -> Samples | None:
    with suppress(DamagedError):
        return _load_evenly(store, replayed_ids(store, domain.memory, domain.centre), count)
    return None


def of_bridge(store: Store, number: int) -> dict[str, np.ndarray] | None:
    """Each side's images before and after translation, by name."""
    if (version := store.versions.get(number)).method not in BRIDGES or version.domain is None:
        return None
    domain = store.versions.whole_manifest(number).domains[version.domain]
    arrays = store.blobs.get_arrays(domain.state["gallery"])
    return {name: arrays[name] for name in ("near", "near to far", "far", "far to near")}


def of_classes(store: Store, spec: Spec, count: int) -> list[np.ndarray]:
    """Examples of each class: from the source, or else labelled since, or else by the model."""
    versions = (1, store.versions.live().version)
    memories = [store.blobs.get_arrays(store.versions.manifest(v).first.memory) for v in versions]
    found = []
    for index, name in enumerate(spec.classes):
        source, guessed = (memory["id"][memory["label"] == index] for memory in memories)
        ids = np.concatenate([source, store.labels.of_class(str(name), count).id, guessed])
        ids = np.array(list(dict.fromkeys(ids[: 4 * count].tolist())), np.int64)
        found.append(ids[store.retention.unexpired(ids)][:count])
    every = np.concatenate(found)
    x = store.ledger.load(every).x if len(every) else np.zeros((0, *spec.shape), np.uint8)
    return np.split(x, np.cumsum(list(map(len, found)))[:-1])


def of_hold(store: Store, hold: int, count: int) -> Samples | None:
    """Some of the hold's oldest samples, since they show what caused it."""
    with suppress(DamagedError):
        return _load_evenly(store, store.ledger.held_in(hold, 20 * count).id, count)
    return None


def _load_evenly(store: Store, ids: np.ndarray, count: int) -> Samples | None:
    return store.ledger.load(ids[evenly(len(ids), count)]) if len(ids) else None
