"""The frozen trunk. One with weights runs once for each input, however often that is used."""

import threading
from collections import OrderedDict
from math import prod

import keras
import numpy as np

from cueline.daemon.learn.networks.parts import chain
from cueline.daemon.learn.training.loop import infer

_MAX_BYTES = 2**30


class FeatureCache:
    """`then(parts)` is a model that takes what calling this gives."""

    def __init__(self, network: keras.Model) -> None:
        network.trainable = False
        self._network = network
        # Mere scaling stays in the trained graph, so that noise can be put on the inputs.
        self._runs_ahead = bool(network.weights)
        self._most = _MAX_BYTES // (4 * prod(network.output_shape[1:]))
        self._known: OrderedDict[int, np.ndarray] = OrderedDict()
        self._lock = threading.Lock()  # The cue head trains beside a domain's model.

    def then(self, *parts: keras.Model) -> keras.Model:
        return chain(*parts) if self._runs_ahead else chain(self._network, *parts)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if not self._runs_ahead:
            return x
        with self._lock:
            return self._features(x)

    def _features(self, x: np.ndarray) -> np.ndarray:
        keys = [hash(row.tobytes()) for row in x]
        missing = {key: row for row, key in enumerate(keys) if key not in self._known}
        computed = infer(self._network, x[list(missing.values())])
        self._known.update(zip(missing, (row.copy() for row in computed), strict=True))
        features = np.empty((len(x), *computed.shape[1:]), np.float32)
        for row, key in enumerate(keys):
            features[row] = self._known[key]
            self._known.move_to_end(key)
        while len(self._known) > self._most:
            self._known.popitem(last=False)
        return features
