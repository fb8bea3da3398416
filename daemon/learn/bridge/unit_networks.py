"""The networks of UNIT (Liu, Breuel and Kautz 2017), in a form that cannot move what it shows.

An encoder or generator paints no new image. It gives each region of its input a gain and an
offset, and changes each pixel by what lies within one pixel of it. So the latent is an image too.
"""

import math
from dataclasses import dataclass
from typing import Self

import keras
import numpy as np
from keras import KerasTensor, layers, ops

_FILTERS = 24
_MAX_SIDE = 64
"""Regions are judged on a copy of at most this size."""


@dataclass(frozen=True)
class Look:
    """One side's images by channel: mean level, and the spread of their detail and of the rest."""

    level: np.ndarray
    detail: np.ndarray
    coarse: np.ndarray

    @classmethod
    def of(cls, images: np.ndarray) -> Self:
        x = images.astype(np.float32)
        coarse = ops.convert_to_numpy(blurred(x))
        detail, axes = x - coarse, (0, 1, 2)
        return cls(x.mean(axes, float), detail.std(axes) + 0.5, coarse.std(axes) + 0.5)

    @property
    def spread(self) -> np.ndarray:
        return np.hypot(self.detail, self.coarse)


class Coders:
    """An encoder and a generator for each side, near first. Untrained, they match the two looks."""

    def __init__(self, shape: tuple[int, ...], near: Look, far: Look) -> None:
        self._shape = shape
        self._last_of_encoders = [_convolution(), _convolution()]
        self._first_of_generators = [_convolution(stride=2), _convolution(stride=2)]
        scale = near.spread * far.detail / near.detail
        kept = np.minimum(near.coarse / far.coarse * far.detail / near.detail, 1).mean()
        self.encoders = [
            self._encoder(near.level, near.spread, 1.0),
            self._encoder(far.level, scale, float(kept)),
        ]
        self.generators = [
            self._generator(near.level, near.spread),
            self._generator(far.level, scale),
        ]

    def _encoder(self, level: np.ndarray, scale: np.ndarray, kept: float) -> keras.Model:
        image = keras.Input(self._shape)
        x = _toned(_mixed(_scaled(image, 1 / scale, -level / scale)))
        features = _through(_reduced(x), _convolution(stride=2), _convolution(stride=2))
        features = _through(_with_whole(features), *self._last_of_encoders)
        return keras.Model(image, _relit(x, features, kept))

    def _generator(self, level: np.ndarray, scale: np.ndarray) -> keras.Model:
        latent = keras.Input(self._shape)
        features = _with_whole(_through(_reduced(latent), *self._first_of_generators))
        x = _relit(latent, _through(features, _convolution(), _convolution()), 1.0)
        return keras.Model(latent, _scaled(_mixed(_toned(x)), scale, level))


def discriminator(shape: tuple[int, ...], look: Look) -> keras.Model:
    """It judges patches, so it minds how things look and not where they are."""
    image = keras.Input(shape)
    x = _scaled(image, 1 / look.spread, -look.level / look.spread)
    x = _through(x, _convolution(16, 4, 2), _convolution(32, 4, 2), _convolution(32))
    return keras.Model(image, layers.Conv2D(1, 1)(x))


def side_teller(shape: tuple[int, ...], look: Look) -> keras.Model:
    """Logits for an image being from the near side, and from the far one."""
    image = keras.Input(shape)
    x = _reduced(_scaled(image, 1 / look.spread, -look.level / look.spread))
    x = _through(x, _convolution(8, stride=2), _convolution(16, stride=2))
    return keras.Model(image, layers.Dense(2)(layers.GlobalAveragePooling2D()(x)))


def blurred(x: KerasTensor) -> KerasTensor:
    return layers.Resizing(*x.shape[1:3])(_cells(x))


def _cells(x: KerasTensor) -> KerasTensor:
    """The mean of each region."""
    return layers.AveragePooling2D(4 * _reduction(x), padding="same")(x)


def _reduction(x: KerasTensor) -> int:
    return math.ceil(max(x.shape[1:3]) / _MAX_SIDE)


def _reduced(x: KerasTensor) -> KerasTensor:
    return layers.AveragePooling2D(_reduction(x), padding="same")(x) if _reduction(x) > 1 else x


def _relit(x: KerasTensor, features: KerasTensor, kept: float) -> KerasTensor:
    """Each region's detail times a gain, on a new ground, of which `kept` is the old at first.

    All channels share these, or regions would get colours that neither side has.
    """
    gain, share, offset = (
        layers.Conv2D(1, 1, kernel_initializer="zeros", bias_initializer=start)(features)
        for start in ("zeros", keras.initializers.Constant(kept), "zeros")
    )
    gain = ops.exp(2 * ops.tanh(gain / 2))
    fields = layers.Concatenate()([gain, (share - gain) * _cells(x) + offset])
    fields = layers.Resizing(*x.shape[1:3])(fields)
    return x * fields[..., :1] + fields[..., 1:]


def _toned(x: KerasTensor) -> KerasTensor:
    """A change of tone and sharpness, which starts as none."""
    return x + layers.Conv2D(x.shape[-1], 1, kernel_initializer="zeros")(_convolution(8)(x))


def _mixed(x: KerasTensor) -> KerasTensor:
    """A change of colour, which starts as none."""
    return layers.Dense(x.shape[-1], kernel_initializer="identity")(x)


def _scaled(x: KerasTensor, gain: np.ndarray, offset: np.ndarray) -> KerasTensor:
    return layers.Rescaling(gain.tolist(), offset.tolist())(x)


def _with_whole(features: KerasTensor) -> KerasTensor:
    whole = layers.GlobalAveragePooling2D(keepdims=True)(features)
    return features + layers.Dense(features.shape[-1])(whole)


def _convolution(filters: int = _FILTERS, size: int = 3, stride: int = 1) -> keras.Layer:
    return layers.Conv2D(filters, size, stride, "same", activation="relu")


def _through(x: KerasTensor, *parts: keras.Layer) -> KerasTensor:
    for part in parts:
        x = part(x)
    return x
