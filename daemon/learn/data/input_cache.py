"""An LRU cache of inputs by sample id, so that replay does not reread the store every time."""

import math
from collections import OrderedDict

import numpy as np

from cueline.store.manifest import Spec
from cueline.store.repositories.ledger import Ledger

_MAX_BYTES = 2**29
_MAX_ROWS = 50_000


class InputCache:
    def __init__(self, ledger: Ledger, spec: Spec) -> None:
        self._ledger = ledger
        self._empty = np.zeros((0, *spec.shape), np.uint8 if spec.is_image else np.float32)
        row_bytes = math.prod(spec.shape) * self._empty.itemsize
        self._capacity = min(_MAX_ROWS, _MAX_BYTES // row_bytes)
        self._rows: OrderedDict[int, bytes] = OrderedDict()

    def __getitem__(self, ids: np.ndarray) -> np.ndarray:
        wanted = ids.tolist()
        if missing := [sample for sample in wanted if sample not in self._rows]:
            loaded = self._ledger.load(np.array(missing)).x
            self._rows.update(zip(missing, (row.tobytes() for row in loaded), strict=True))
        for sample in wanted:
            self._rows.move_to_end(sample)
        content = b"".join([self._rows[sample] for sample in wanted])
        while len(self._rows) > self._capacity:
            self._rows.popitem(last=False)
        return np.frombuffer(content, self._empty.dtype).reshape(len(ids), *self._empty.shape[1:])
