"""An LRU cache of loaded graphs, shared between versions."""

import threading
from collections import OrderedDict
from contextlib import suppress

from cueline.daemon.graph_runner import Graph
from cueline.store.blobs import Blobs

_SHARED_GRAPHS = 2
"""Room for the trunk and the cue head."""


class Runtime:
    def __init__(self, blobs: Blobs, models: int, threads: int = 1) -> None:
        self.capacity = models
        self._blobs = blobs
        self._threads = threads
        self._graphs: OrderedDict[tuple[str, str], Graph] = OrderedDict()
        self._loading = threading.Lock()

    def graph(self, graph: str, weights: str) -> Graph:
        key = graph, weights
        with suppress(KeyError):
            self._graphs.move_to_end(key)
            return self._graphs[key]
        with self._loading:
            if (loaded := self._graphs.get(key)) is None:
                content = self._blobs.get(graph)
                loaded = Graph(content, self._blobs.get_weights(weights), self._threads)
                self._graphs[key] = loaded
        self.trim(self.capacity)
        return loaded

    def trim(self, models: int) -> None:
        """Evict all but the `models` most recently used models."""
        with self._loading:
            while len(self._graphs) > models + _SHARED_GRAPHS:
                self._graphs.popitem(last=False)
