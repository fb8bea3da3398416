"""The default networks, and the one shape that they all have: trunk, encoder, head, cue head."""

import json
from dataclasses import dataclass
from typing import Self

import keras
import numpy as np
from keras import layers

from cueline.store.manifest import Spec

CUE_SLOTS = 64
"""The cue head's outputs. Beyond this many domains, neighbours share one."""
_FEATURES = 192
_DROPOUT = 0.05
_FILTERS = (32, 32, 64, 96, 128)
_CUE_FILTERS = (8, 16, 32, 48, 64)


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
    def from_bytes(cls, content: bytes) -> Self:
        configs = json.loads(content)
        return cls(**{name: keras.models.model_from_json(text) for name, text in configs.items()})

    def model_weights(self) -> list[np.ndarray]:
        return self.encoder.get_weights() + self.head.get_weights()

    def load_model(self, weights: list[np.ndarray]) -> None:
        split = len(self.encoder.weights)
        self.encoder.set_weights(weights[:split])
        self.head.set_weights(weights[split:])


def default_networks(spec: Spec, source: np.ndarray, frozen_trunk: bool) -> Networks:
    body = _body(spec.shape, _FILTERS, _FEATURES, "relu")
    shared, adapted = (body, [layers.Identity()]) if frozen_trunk else ([], body)
    trunk = _stack("trunk", spec.shape, [_scaling(spec, source), *shared])
    encoder = _stack("encoder", trunk.output_shape[1:], adapted)
    head = _stack("head", (_FEATURES,), [layers.Dropout(_DROPOUT), layers.Dense(len(spec.classes))])
    # While the first domains look alike, plain ReLUs have nothing to learn and die.
    cue_body = _body(trunk.output_shape[1:], _CUE_FILTERS, 64, "elu")
    cue = _stack("cue", trunk.output_shape[1:], [*cue_body, layers.Dense(CUE_SLOTS)])
    return Networks(trunk, encoder, head, cue)


def chain(*parts: keras.Layer) -> keras.Model:
    """The parts one after another, sharing their weights."""
    return _stack(None, parts[0].input_shape[1:], list(parts))


def _stack(name: str | None, shape: tuple[int, ...], parts: list[keras.Layer]) -> keras.Model:
    return keras.Sequential([keras.Input(shape), *parts], name=name)


def _scaling(spec: Spec, source: np.ndarray) -> keras.Layer:
    if spec.is_image:
        # Dim sources get the same range as bright ones.
        return layers.Rescaling(1 / max(float(source.max()), 1.0))
    mean, spread = source.mean(0, dtype=float), source.std(0, dtype=float)
    # The source teaches nothing about a constant column, so it must not sway answers later.
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=np.ptp(source, axis=0) > 0)
    return layers.Rescaling(scale.tolist(), (-mean * scale).tolist())


def _body(
    shape: tuple[int, ...], filters: tuple[int, ...], features: int, activation: str
) -> list[keras.Layer]:
    if len(shape) == 1:
        stack = [layers.Dense(features, activation=activation)]
    else:
        stack = [*_convolutions(max(shape[:2]), filters, activation), layers.Flatten()]
    return [*stack, layers.Dropout(_DROPOUT), layers.Dense(features, activation=activation)]


def _convolutions(side: int, filters: tuple[int, ...], activation: str) -> list[keras.Layer]:
    """At least three, each halving the image until it is 4 pixels across."""
    stack: list[keras.Layer] = []
    while side > 4 or len(stack) < 3:
        stride = 2 if side > 4 else 1
        width = filters[min(len(stack), len(filters) - 1)]
        stack.append(layers.Conv2D(width, 3 if stack else 5, stride, "same", activation=activation))
        side = -(-side // stride)
    return stack
