"""Which layers of a large network adapt."""

import math
from collections.abc import Sequence

import keras

_MAX_WEIGHTS = 1.5e6
"""The weights that adapt before the head. Every version stores them."""


def unfreeze(body: Sequence[keras.Operation], head: Sequence[keras.Operation]) -> None:
    """The head adapts, and so do the body's first layers, which a change of the inputs upsets.

    Batch normalisation is left in inference mode, since a window may be small or one-sided.
    """
    count = 0
    for index, layer in enumerate((*body, *head)):
        weights = getattr(layer, "weights", [])
        count += sum(math.prod(weight.shape) for weight in weights)
        adapts = learns(layer) and (count <= _MAX_WEIGHTS or index >= len(body))
        layer.trainable = adapts or not weights


def learns(layer: keras.Operation) -> bool:
    is_norm = isinstance(layer, keras.layers.BatchNormalization)
    return bool(getattr(layer, "weights", [])) and not is_norm
