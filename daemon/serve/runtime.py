"""Exported graphs on ONNX Runtime, with each version's weights bound at load."""

from functools import lru_cache

import numpy as np
import onnxruntime as ort

from cueline.store.blobs import Blobs, weight_name

_MOST_VALUES = 2**18
"""Inputs go through a graph in batches of this size, which bounds its working memory."""


class Graph:
    def __init__(self, graph: bytes, weights: list[np.ndarray], threads: int) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = False  # An arena for each cached model would add up.
        options.log_severity_level = 3
        self._weights = [ort.OrtValue.ortvalue_from_numpy(weight) for weight in weights]
        options.add_external_initializers(
            list(map(weight_name, range(len(weights)))), self._weights
        )
        self._session = ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._outputs = [self._session.get_outputs()[0].name]
        shape = self._session.get_inputs()[0].shape[1:]
        self._batch = max(1, _MOST_VALUES // int(np.prod(shape)))
        self(np.zeros((1, *shape), np.float32))  # The first run is slow; no request should pay.

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if len(x) <= self._batch:
            return self._session.run(self._outputs, {"x": x.astype(np.float32, copy=False)})[0]
        return np.concatenate([self(x[i : i + self._batch]) for i in range(0, len(x), self._batch)])


class Runtime:
    """Loaded graphs in a bounded cache, which versions share."""

    def __init__(self, blobs: Blobs, models: int, threads: int = 1) -> None:
        self.capacity = models
        self._blobs = blobs
        self._threads = threads
        self.graph = lru_cache(models + 2)(self._load)  # Room for the trunk and the cue head.

    def _load(self, graph: str, weights: str) -> Graph:
        return Graph(self._blobs.get(graph), self._blobs.get_weights(weights), self._threads)
