"""An LRU cache of the frozen trunk's features, so that the trunk runs once for each input."""

import threading
from collections import OrderedDict
from math import prod

import keras
import numpy as np

from cueline.daemon.learn.networks.parts import chain
from cueline.daemon.learn.training.loop import infer

_MAX_BYTES = 2**30


class FeatureCache:
    """Call it on inputs, and feed the result to a model that `then` has built."""

    def __init__(self, network: keras.Model) -> None:
        network.trainable = False
        self._network = network
        # Mere preprocessing stays in the trained graph, so that inputs can be augmented.
        self._is_cached = any(
            layer.weights and not isinstance(layer, keras.layers.Normalization)
            for layer in network.layers
        )
        self._capacity = _MAX_BYTES // (4 * prod(network.output_shape[1:]))
        self._cache: OrderedDict[int, np.ndarray] = OrderedDict()
        self._lock = threading.Lock()  # The cue head trains in another thread.

    def then(self, *parts: keras.Model) -> keras.Model:
        return chain(*parts) if self._is_cached else chain(self._network, *parts)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if not self._is_cached:
            return x
        keys = [hash(row.tobytes()) for row in x]
        with self._lock:
            missing = {key: row for row, key in enumerate(keys) if key not in self._cache}
            computed = infer(self._network, x[list(missing.values())])
            self._cache.update(zip(missing, (row.copy() for row in computed), strict=True))
            features = np.empty((len(x), *computed.shape[1:]), np.float32)
            for row, key in enumerate(keys):
                features[row] = self._cache[key]
                self._cache.move_to_end(key)
            while len(self._cache) > self._capacity:
                self._cache.popitem(last=False)
        return features
