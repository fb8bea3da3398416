"""Front stages: image translators that preprocess every input of a domain, in training too."""

from functools import lru_cache

import keras
import numpy as np

from cueline.daemon.learn.augment.pixels import to_pixels
from cueline.daemon.learn.networks.serving_graphs import export_graph
from cueline.daemon.learn.training.loop import infer
from cueline.store.blobs import Blobs
from cueline.store.manifest import Front

_CHUNK = 256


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
    chunks = np.array_split(images, len(images) // _CHUNK + 1)
    return np.concatenate([to_pixels(infer(network, chunk)) for chunk in chunks])
