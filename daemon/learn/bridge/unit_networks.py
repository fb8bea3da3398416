"""The networks of UNIT (Liu, Breuel and Kautz 2017), restricted so that content stays in place.

An encoder or generator only applies a gain and an offset to each region, and a 3 × 3 filter to
each pixel. The latent code is therefore an image too.
"""

import math

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from cueline.daemon.learn.augment.histogram_match import ToneCurves
from cueline.daemon.learn.augment.pixels import ChannelMoments

_FILTERS = 24
_MAX_SIDE = 64
"""Gains and offsets are predicted from a copy that is downsampled to at most this size."""


class Autoencoders:
    """An encoder and a generator for each side. Untrained, they match the sides' moments."""

    def __init__(self, shape: tuple[int, ...], near: ChannelMoments, far: ChannelMoments) -> None:
        self._shape = shape
        self._shared_encoder = [_conv(), _conv()]
        self._shared_generator = [_conv(stride=2), _conv(stride=2)]
        scale = near.std * far.high_std / near.high_std
        low_gain = np.minimum(near.low_std / far.low_std * far.high_std / near.high_std, 1).mean()
        self.encoders = [
            self._encoder(near.mean, near.std, 1.0),
            self._encoder(far.mean, scale, float(low_gain)),
        ]
        self.generators = [self._generator(near.mean, near.std), self._generator(far.mean, scale)]

    def _encoder(self, mean: np.ndarray, std: np.ndarray, low_gain: float) -> keras.Model:
        image = keras.Input(self._shape)
        x = _residual_block(_mix_channels(_standardise(image, mean, std)))
        features = _apply(_downsample(x), _conv(stride=2), _conv(stride=2))
        features = _apply(_add_global_features(features), *self._shared_encoder)
        return keras.Model(image, _local_affine(x, features, low_gain))

    def _generator(self, mean: np.ndarray, std: np.ndarray) -> keras.Model:
        latent = keras.Input(self._shape)
        features = _add_global_features(_apply(_downsample(latent), *self._shared_generator))
        x = _local_affine(latent, _apply(features, _conv(), _conv()), 1.0)
        x = _mix_channels(_residual_block(x))
        return keras.Model(latent, layers.Rescaling(std.tolist(), mean.tolist())(x))


def discriminator(shape: tuple[int, ...], moments: ChannelMoments) -> keras.Model:
    """A patch discriminator, which scores local appearance and ignores the layout."""
    image = keras.Input(shape)
    x = _standardise(image, moments.mean, moments.std)
    x = _apply(x, _conv(16, 4, 2), _conv(32, 4, 2), _conv(32))
    return keras.Model(image, layers.Conv2D(1, 1)(x))


def side_classifier(shape: tuple[int, ...], moments: ChannelMoments) -> keras.Model:
    """Outputs two logits: that an image is from the near side, and that it is from the far side."""
    image = keras.Input(shape)
    x = _downsample(_standardise(image, moments.mean, moments.std))
    x = _apply(x, _conv(8, stride=2), _conv(16, stride=2))
    return keras.Model(image, layers.Dense(2)(layers.GlobalAveragePooling2D()(x)))


def tone_map(x: KerasTensor, curves: ToneCurves) -> KerasTensor:
    """`curves.apply` as a sum of ReLUs, which every runtime can compute."""
    channels, knots = curves.far.shape
    bends = np.diff(np.pad(np.diff(curves.near) / np.diff(curves.far), ((0, 0), (1, 1))))
    own_channel = np.repeat(np.eye(channels), knots, axis=1)
    hinges, total = layers.Dense(channels * knots, "relu"), layers.Dense(channels)
    result = total(hinges(x))
    hinges.set_weights([own_channel, -curves.far.ravel()])
    total.set_weights([own_channel.T * bends.reshape(-1, 1), curves.near[:, 0]])
    return result


def blur(x: KerasTensor) -> KerasTensor:
    return layers.Resizing(*x.shape[1:3])(_region_means(x))


def _region_means(x: KerasTensor) -> KerasTensor:
    return layers.AveragePooling2D(4 * _stride(x), padding="same")(x)


def _stride(x: KerasTensor) -> int:
    return math.ceil(max(x.shape[1:3]) / _MAX_SIDE)


def _downsample(x: KerasTensor) -> KerasTensor:
    return layers.AveragePooling2D(_stride(x), padding="same")(x) if _stride(x) > 1 else x


def _local_affine(x: KerasTensor, features: KerasTensor, initial_low_gain: float) -> KerasTensor:
    """In each region, gain * (x - mean) + low_gain * mean + offset, predicted from `features`.

    All channels share the three values, or regions would get colours that neither side has.
    """
    gain, low_gain, offset = (
        layers.Conv2D(1, 1, kernel_initializer="zeros", bias_initializer=start)(features)
        for start in ("zeros", keras.initializers.Constant(initial_low_gain), "zeros")
    )
    gain = ops.exp(2 * ops.tanh(gain / 2))
    fields = layers.Concatenate()([gain, (low_gain - gain) * _region_means(x) + offset])
    fields = layers.Resizing(*x.shape[1:3])(fields)
    return x * fields[..., :1] + fields[..., 1:]


def _residual_block(x: KerasTensor) -> KerasTensor:
    """Learns a change of tone and sharpness, starting from the identity."""
    return x + layers.Conv2D(x.shape[-1], 1, kernel_initializer="zeros")(_conv(8)(x))


def _mix_channels(x: KerasTensor) -> KerasTensor:
    return layers.Dense(x.shape[-1], kernel_initializer="identity")(x)


def _standardise(x: KerasTensor, mean: np.ndarray, std: np.ndarray) -> KerasTensor:
    return layers.Rescaling((1 / std).tolist(), (-mean / std).tolist())(x)


def _add_global_features(features: KerasTensor) -> KerasTensor:
    pooled = layers.GlobalAveragePooling2D(keepdims=True)(features)
    return features + layers.Dense(features.shape[-1])(pooled)


def _conv(filters: int = _FILTERS, size: int = 3, stride: int = 1) -> keras.Layer:
    return layers.Conv2D(filters, size, stride, "same", activation="relu")


def _apply(x: KerasTensor, *parts: keras.Layer) -> KerasTensor:
    for part in parts:
        x = part(x)
    return x
