"""The layers from which the tasks build their default networks."""

import keras
from keras import layers

from cueline.daemon.learn.networks.resnet import MOMENTUM

DROPOUT = 0.05
_PYRAMID_FILTERS = 64
_LEVELS = (16, 32, 48, 64)
"""The filters at each level of the U-Net. Each level has half the resolution of the one before."""


def unet(shape: tuple[int, ...]) -> keras.Model:
    """A small U-Net, whose features have half the image's height and width."""

    def convolve(features: keras.KerasTensor, filters: int, stride: int = 1) -> keras.KerasTensor:
        options = {"activation": "relu", "kernel_initializer": "he_normal"}
        return layers.Conv2D(filters, 3, stride, "same", **options)(features)

    features = image = keras.Input(shape)
    skips = []
    for level, filters in enumerate(_LEVELS):
        features = convolve(features, filters, stride=2)
        skips.append(features := convolve(features, filters) if level else features)
    pooled = layers.GlobalAveragePooling2D(keepdims=True)(skips.pop())
    features = features + layers.Dense(_LEVELS[-1])(pooled)
    for skip in reversed(skips):
        coarse = layers.Conv2D(skip.shape[-1], 1)(features)
        features = convolve(skip + layers.Resizing(*skip.shape[1:3])(coarse), skip.shape[-1])
    return keras.Model(image, features)


def feature_pyramid(stages: list[keras.KerasTensor]) -> keras.KerasTensor:
    """A top-down path (Lin et al. 2017), whose features have the size of the first stage's."""

    def convolve(features: keras.KerasTensor, size: int) -> keras.KerasTensor:
        features = layers.Conv2D(_PYRAMID_FILTERS, size, padding="same", use_bias=False)(features)
        return layers.ReLU()(layers.BatchNormalization(momentum=MOMENTUM)(features))

    features = convolve(stages[-1], 1)
    for stage in reversed(stages[:-1]):
        coarse = layers.Resizing(*stage.shape[1:3])(features)
        features = convolve(layers.Add()([convolve(stage, 1), coarse]), 3)
    return features


def vector_encoder(
    shape: tuple[int, ...], filters: tuple[int, ...], features: int, activation: str
) -> list[keras.Layer]:
    """Layers from an image (a CNN) or a vector (an MLP) to a vector of `features` values."""
    if len(shape) == 3:
        first = [*_convolutions(max(shape[:2]), filters, activation), layers.Flatten()]
    else:
        first = [layers.Flatten(), layers.Dense(features, activation=activation)]
    return [*first, layers.Dropout(DROPOUT), layers.Dense(features, activation=activation)]


def _convolutions(side: int, filters: tuple[int, ...], activation: str) -> list[keras.Layer]:
    """At least three convolutions, which halve the image until it is 4 pixels across or less."""
    found: list[keras.Layer] = []
    while side > 4 or len(found) < 3:
        stride = 2 if side > 4 else 1
        width = filters[min(len(found), len(filters) - 1)]
        found.append(layers.Conv2D(width, 3 if found else 5, stride, "same", activation=activation))
        side = -(-side // stride)
    return found
