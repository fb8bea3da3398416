"""A domain's samples with true labels: the source, until `teach` supplies others."""

from functools import lru_cache

import numpy as np

from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.measure.outliers import clipped
from cueline.store.records import State
from cueline.store.store import Store


class LabelledSet:
    def __init__(self, store: Store, capacity: int) -> None:
        self._store = store
        self._capacity = capacity
        self.load = lru_cache(2)(self._load)

    def save(self, *parts: tuple[np.ndarray, Examples]) -> str:
        """Labels are stored in the version, not the ledger, so that a rollback undoes them."""
        per_part = self._capacity // len(parts)
        ids = np.concatenate([ids[:per_part] for ids, _ in parts])
        kept = Examples.join(*(examples[:per_part] for _, examples in parts))
        return self._store.blobs.put_arrays({"id": ids, "labels": kept.labels, "omits": kept.omits})

    def _load(self, key: str | None) -> tuple[np.ndarray, Examples]:
        """The sample ids and examples under a `Domain.labelled` key. None means the source."""
        ledger = self._store.ledger
        if key is not None:
            arrays = self._store.blobs.get_arrays(key)
            kept = self._store.retention.unexpired(ids := arrays.pop("id"))
            x = ledger.load(ids[kept]).x if kept.any() else ids[kept]
            return ids[kept], Examples.of(x, **{name: rows[kept] for name, rows in arrays.items()})
        if not len(ids := ledger.entries(State.SOURCE).id):
            return ids, Examples.of(ids, ids)
        ids = np.random.default_rng(0).permutation(ids)[: self._capacity]
        source = ledger.load(ids)
        assert source.y is not None
        x = clipped(source.x) if source.x.ndim == 2 else source.x
        return ids, Examples.of(x, source.y, omits=source.omits)
