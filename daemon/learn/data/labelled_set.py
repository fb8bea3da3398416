"""The labelled samples that a domain's model rests on: the source, until `teach` brings others."""

from functools import lru_cache

import numpy as np

from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.measure.outliers import clipped
from cueline.store.records import State
from cueline.store.store import Store


class LabelledSet:
    def __init__(self, store: Store, most: int) -> None:
        self._store = store
        self._most = most
        self.load = lru_cache(2)(self._load)

    def save(self, *parts: tuple[np.ndarray, Examples]) -> str:
        """Labels go in the version, not the ledger, so that a rollback takes wrong ones back."""
        each = self._most // len(parts)
        ids = np.concatenate([ids[:each] for ids, _ in parts])
        kept = Examples.join(*(examples[:each] for _, examples in parts))
        return self._store.blobs.put_arrays({"id": ids, "labels": kept.labels, "omits": kept.omits})

    def _load(self, key: str | None) -> tuple[np.ndarray, Examples]:
        """Ledger ids and their examples, for a `Domain.labelled`."""
        ledger = self._store.ledger
        if key is not None:
            arrays = self._store.blobs.get_arrays(key)
            kept = self._store.retention.unexpired(ids := arrays.pop("id"))
            x = ledger.load(ids[kept]).x if kept.any() else ids[kept]
            return ids[kept], Examples.of(x, **{name: rows[kept] for name, rows in arrays.items()})
        if not len(ids := ledger.entries(State.SOURCE).id):
            return ids, Examples.of(ids, ids)
        ids = np.random.default_rng(0).permutation(ids)[: self._most]
        source = ledger.load(ids)
        assert source.y is not None
        x = clipped(source.x) if source.x.ndim == 2 else source.x
        return ids, Examples.of(x, source.y, omits=source.omits)
