"""An LRU cache of loaded graphs, shared between versions, and bounded by count and by size."""

import ctypes
import math
import threading
from collections import OrderedDict
from contextlib import suppress

from cueline.daemon.graph_runner import Graph
from cueline.store.blobs import Blobs
from cueline.store.manifest import CANDIDATES

_SHARED_GRAPHS = 2
"""Room for the trunk and the cue head."""
_LARGE_BYTES = 2**22


class NotLoadedError(Exception):
    pass


class Runtime:
    """Holds up to `models` models and `mib` of weights, but always those that one answer mixes.

    Each model has its own copy of every weight. ONNX Runtime folds a domain's normalisation into
    its convolutions, and sharing weights would cost that speed.
    """

    def __init__(
        self, blobs: Blobs, models: int, threads: int = 1, mib: float = math.inf, cores: int = 0
    ) -> None:
        """A graph gets so many `threads`, where 0 is all. A large one gets `cores`, if given."""
        self.cores = cores or threads
        self._capacity, self._max_bytes = models, mib * 2**20
        self._blobs = blobs
        self._threads = threads
        self._graphs: OrderedDict[tuple[str, str], Graph] = OrderedDict()
        self._loading = threading.Lock()

    def graph(self, graph: str, weights: str, is_large: bool = False) -> Graph:
        key = graph, weights
        with suppress(NotLoadedError):
            return self.cached(graph, weights)
        with self._loading:
            if (loaded := self._graphs.get(key)) is None:
                content = self._blobs.get(graph)
                threads = self.cores if is_large else self._threads
                loaded = Graph(content, self._blobs.get_weights(weights), threads, is_large)
                self._graphs[key] = loaded
        self.trim(self._capacity)
        if loaded.weight_bytes > _LARGE_BYTES:
            release_freed_memory()
        return loaded

    def cached(self, graph: str, weights: str) -> Graph:
        try:
            self._graphs.move_to_end((graph, weights))
            return self._graphs[graph, weights]
        except KeyError:
            raise NotLoadedError from None

    def loaded(self, graph: str) -> dict[str, Graph]:
        """That graph's loaded instances, by their weights."""
        return {key[1]: each for key, each in list(self._graphs.items()) if key[0] == graph}

    def room(self, model: Graph, *shared: Graph) -> int:
        """How many models of this one's size fit beside the `shared` graphs."""
        free = self._max_bytes - sum(graph.weight_bytes for graph in shared)
        return int(min(self._capacity, max(free / max(model.weight_bytes, 1), CANDIDATES)))

    def trim(self, models: int) -> None:
        """Evict all but the `models` most recently used models, and those that do not fit."""
        with self._loading:
            while (count := len(self._graphs) - _SHARED_GRAPHS) > models or (
                count > CANDIDATES and self._weight_bytes() > self._max_bytes
            ):
                self._graphs.popitem(last=False)

    def _weight_bytes(self) -> int:
        # The list is a snapshot, since other threads reorder the cache without the lock.
        return sum(graph.weight_bytes for graph in list(self._graphs.values()))


def release_freed_memory() -> None:
    """Loading a graph copies its weights several times, and glibc would keep the freed copies."""
    with suppress(AttributeError, OSError, TypeError):  # Other C libraries lack the function.
        ctypes.CDLL(None).malloc_trim(0)
