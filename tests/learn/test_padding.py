"""Folding a layer of zero padding into the convolution after it."""

import keras
import numpy as np
import pytest
from keras import layers

from cueline.daemon.learn.networks.padding import with_folded_padding
from cueline.daemon.learn.networks.parts import Networks, stack


@pytest.mark.parametrize(
    ("side", "padding", "options", "is_shared", "folds"),
    [
        (6, 1, {}, False, True),
        (6, (0, 2), {"kernel_size": (1, 5)}, False, True),
        (2, 1, {"trainable": False}, False, True),
        (2, 1, {}, False, False),
        (6, 1, {}, True, False),
        (6, 2, {}, False, False),
        (6, ((0, 2), (0, 2)), {}, False, False),
        (6, 1, {"kernel_size": 4}, False, False),
        (6, 1, {"strides": 2}, False, False),
        (6, 1, {"dilation_rate": 2}, False, False),
        (6, 1, {"padding": "same"}, False, False),
    ],
)
def test_outputs_and_weights_stay_the_same(side, padding, options, is_shared, folds):
    image = keras.Input((side, side, 2))
    padded = layers.ZeroPadding2D(padding)(image)
    branches = (
        layers.Conv2D(2, **{"kernel_size": 3, "name": "tried"} | options)(padded),
        layers.Conv2D(2, 1)(padded if is_shared else image),
    )
    encoder = keras.Model(image, layers.Concatenate()([layers.Flatten()(y) for y in branches]))
    head = stack("head", encoder.output_shape[1:], [layers.Dense(2)])
    networks = Networks(head, encoder, head, head)
    folded = with_folded_padding(networks)
    folded.load_model(networks.model_weights())
    x = np.random.default_rng(0).random((3, side, side, 2), np.float32)
    np.testing.assert_allclose(folded.encoder(x), encoder(x), atol=1e-5)
    assert (
        folded.encoder.get_layer("tried").padding != encoder.get_layer("tried").padding
    ) == folds
