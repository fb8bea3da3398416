"""Telling Keras's augmentation layers from its preprocessing layers, by what they do."""

import keras
import numpy as np
from keras import layers, ops

_PACKAGE = layers.RandomFlip.__module__.rpartition(".")[0]
"""The package of Keras's image layers of both kinds, whose base class is not public."""


def is_augmentation(operation: keras.Operation, args: tuple) -> bool:
    """Whether `operation` is an image layer that does not change `args[0]` in inference."""
    is_image_layer = type(operation).__module__.startswith(_PACKAGE)
    if not is_image_layer or isinstance(operation, layers.Resizing | layers.CenterCrop):
        return False
    x = np.random.default_rng(0).random((2, *args[0].shape[1:]), np.float32)
    y = ops.convert_to_numpy(operation(x, training=False))
    return y.shape == x.shape and np.allclose(y, x, atol=1e-4)
