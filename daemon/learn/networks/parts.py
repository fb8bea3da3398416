"""The four parts of every model: trunk (frozen backbone), encoder, head and cue head."""

import json
from dataclasses import dataclass, replace
from typing import Self

import keras
import numpy as np

from cueline.store.blobs import Blobs
from cueline.store.manifest import Manifest

CUE_SLOTS = 64
"""The number of the cue head's outputs. With more domains, neighbours share an output."""


@dataclass(frozen=True)
class Networks:
    """The trunk is shared and frozen; encoder and head are loaded with one domain at a time."""

    trunk: keras.Model
    encoder: keras.Model
    head: keras.Model
    cue: keras.Model

    def to_bytes(self) -> bytes:
        return json.dumps({name: part.to_json() for name, part in vars(self).items()}).encode()

    @classmethod
    def load(cls, blobs: Blobs, manifest: Manifest) -> Self:
        """Build the networks. Only the trunk gets its stored weights, which never change."""
        configs = json.loads(blobs.get(manifest.networks))
        parts = {name: keras.models.model_from_json(text) for name, text in configs.items()}
        parts["trunk"].set_weights(blobs.get_weights(manifest.trunk))
        return cls(**parts)

    def with_own_model(self) -> Self:
        """A copy with its own encoder and head, so that two domains can be loaded at once."""
        copies = (keras.models.model_from_json(p.to_json()) for p in (self.encoder, self.head))
        return replace(self, encoder=next(copies), head=next(copies))

    @property
    def norm_layers(self) -> list[keras.layers.BatchNormalization]:
        layers = (*self.encoder.layers, *self.head.layers)
        return [layer for layer in layers if isinstance(layer, keras.layers.BatchNormalization)]

    def model_weights(self) -> list[np.ndarray]:
        return self.encoder.get_weights() + self.head.get_weights()

    def load_model(self, weights: list[np.ndarray]) -> None:
        split = len(self.encoder.weights)
        self.encoder.set_weights(weights[:split])
        self.head.set_weights(weights[split:])


def chain(*parts: keras.Layer) -> keras.Model:
    """A sequential model that shares its weights with the given parts."""
    return stack(None, parts[0].input_shape[1:], list(parts))


def stack(name: str | None, shape: tuple[int, ...], parts: list[keras.Layer]) -> keras.Model:
    return keras.Sequential([keras.Input(shape), *parts], name=name)
