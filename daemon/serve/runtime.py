"""Loaded graphs in a bounded cache, which versions share."""

from functools import lru_cache

from cueline.daemon.graphs import Graph
from cueline.store.blobs import Blobs


class Runtime:
    def __init__(self, blobs: Blobs, models: int, threads: int = 1) -> None:
        self.capacity = models
        self._blobs = blobs
        self._threads = threads
        self.graph = lru_cache(models + 2)(self._load)  # Room for the trunk and the cue head.

    def _load(self, graph: str, weights: str) -> Graph:
        return Graph(self._blobs.get(graph), self._blobs.get_weights(weights), self._threads)
