"""Front stages. To learning, one is part of the camera: its domain sees all through it."""

from functools import lru_cache

import keras
import numpy as np

from cueline.daemon.learn.networks.serving_graphs import export_graph
from cueline.daemon.learn.training.loop import infer
from cueline.store.blobs import Blobs
from cueline.store.manifest import Front

_AT_ONCE = 256


class FrontStages:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self.load = lru_cache(4)(self._load)

    def __call__(self, front: Front | None, x: np.ndarray) -> np.ndarray:
        return translated(self.load(front), x) if front and len(x) else x

    def save(self, network: keras.Model) -> Front:
        blobs = self._blobs
        config, graph = blobs.put(network.to_json().encode()), blobs.put(export_graph(network))
        return Front(config, graph, blobs.put_weights(network.get_weights()))

    def _load(self, front: Front) -> keras.Model:
        network = keras.models.model_from_json(self._blobs.get(front.network).decode())
        network.set_weights(self._blobs.get_weights(front.weights))
        return network


def translated(network: keras.Model, images: np.ndarray) -> np.ndarray:
    parts = np.array_split(images, len(images) // _AT_ONCE + 1)
    return np.concatenate([np.rint(infer(network, part)).astype(np.uint8) for part in parts])
