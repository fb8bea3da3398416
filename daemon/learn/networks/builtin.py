"""The layers of the default networks."""

import keras
import numpy as np
from keras import layers

from cueline.daemon.learn.networks.parts import CUE_SLOTS, Networks, stack
from cueline.store.manifest import Spec

_FEATURES = 192
_DROPOUT = 0.05
_FILTERS = (32, 32, 64, 96, 128)
_CUE_FILTERS = (8, 16, 32, 48, 64)
_LEVELS = (16, 32, 48, 64)
"""The filters at each level of the encoder-decoder, each half the size of the one before."""


def default_networks(spec: Spec, source: np.ndarray, frozen_trunk: bool) -> Networks:
    body: list[keras.Layer]
    if spec.task == "segment":
        body = [_encoder_decoder(spec.shape)]
        last = [layers.Conv2D(len(spec.classes), 1), layers.Resizing(*spec.shape[:2])]
    else:
        body = _body(spec.shape, _FILTERS, _FEATURES, "relu")
        last = [layers.Dropout(_DROPOUT), layers.Dense(len(spec.classes))]
    shared, adapted = (body, [layers.Identity()]) if frozen_trunk else ([], body)
    trunk = stack("trunk", spec.shape, [_scaling(spec, source), *shared])
    encoder = stack("encoder", trunk.output_shape[1:], adapted)
    head = stack("head", encoder.output_shape[1:], last)
    return Networks(trunk, encoder, head, cue_head(trunk.output_shape[1:]))


def cue_head(shape: tuple[int, ...], *first: keras.Layer) -> keras.Model:
    # While the first domains look alike, plain ReLUs have nothing to learn and die.
    body = _body(shape, _CUE_FILTERS, 64, "elu")
    return stack("cue", shape, [*first, *body, layers.Dense(CUE_SLOTS)])


def _encoder_decoder(shape: tuple[int, ...]) -> keras.Model:
    """A small U-Net, whose features have half the image's height and width."""

    def convolve(features: keras.KerasTensor, filters: int, stride: int = 1) -> keras.KerasTensor:
        options = {"activation": "relu", "kernel_initializer": "he_normal"}
        return layers.Conv2D(filters, 3, stride, "same", **options)(features)

    features = image = keras.Input(shape)
    skips = []
    for level, filters in enumerate(_LEVELS):
        features = convolve(features, filters, stride=2)
        skips.append(features := convolve(features, filters) if level else features)
    whole = layers.GlobalAveragePooling2D(keepdims=True)(skips.pop())
    features = features + layers.Dense(_LEVELS[-1])(whole)
    for skip in reversed(skips):
        coarse = layers.Conv2D(skip.shape[-1], 1)(features)
        features = convolve(skip + layers.Resizing(*skip.shape[1:3])(coarse), skip.shape[-1])
    return keras.Model(image, features)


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
    if len(shape) == 3:
        first = [*_convolutions(max(shape[:2]), filters, activation), layers.Flatten()]
    else:
        first = [layers.Flatten(), layers.Dense(features, activation=activation)]
    return [*first, layers.Dropout(_DROPOUT), layers.Dense(features, activation=activation)]


def _convolutions(side: int, filters: tuple[int, ...], activation: str) -> list[keras.Layer]:
    """At least three, each halving the image until it is 4 pixels across."""
    found: list[keras.Layer] = []
    while side > 4 or len(found) < 3:
        stride = 2 if side > 4 else 1
        width = filters[min(len(found), len(filters) - 1)]
        found.append(layers.Conv2D(width, 3 if found else 5, stride, "same", activation=activation))
        side = -(-side // stride)
    return found
