"""The forms of convolutions that are quicker to learn with."""

import keras
import numpy as np
import pytest
from keras import layers

from cueline.daemon.learn.networks.convolutions import with_quick_convolutions


@pytest.mark.parametrize(
    ("sides", "padding", "options", "is_shared", "folds"),
    [
        ((6, 6), 1, {}, False, True),
        ((6, 6), (0, 2), {"kernel_size": (1, 5)}, False, True),
        ((2, 2), 1, {}, False, True),
        ((1, 1), 1, {}, False, True),
        ((2, 7), (1, 2), {"kernel_size": (3, 5)}, False, True),
        ((2, 2), 1, {}, True, False),
        ((6, 6), 2, {}, False, False),
        ((6, 6), ((0, 2), (0, 2)), {}, False, False),
        ((3, 4), 1, {"kernel_size": 4}, False, False),
        ((4, 3), 1, {"strides": 2}, False, False),
        ((4, 5), 0, {"strides": (2, 3), "padding": "same"}, False, False),
        ((4, 4), 1, {"dilation_rate": 2}, False, False),
        ((2, 2), 1, {"groups": 2}, False, False),
        ((6, 6), 1, {"padding": "same"}, False, False),
    ],
)
def test_outputs_and_weights_stay_the_same(sides, padding, options, is_shared, folds):
    image = keras.Input((*sides, 2))
    padded = layers.ZeroPadding2D(padding)(image)
    branches = (
        layers.Conv2D(4, **{"kernel_size": 3, "name": "tried"} | options)(padded),
        layers.Conv2D(2, 1)(padded if is_shared else image),
    )
    model = keras.Model(image, layers.Concatenate()([layers.Flatten()(y) for y in branches]))
    quick = with_quick_convolutions(model)
    quick.set_weights(model.get_weights())
    x = np.random.default_rng(0).random((3, *sides, 2), np.float32)
    np.testing.assert_allclose(quick(x), model(x), atol=1e-5)
    assert (quick.get_layer("tried").padding != model.get_layer("tried").padding) == folds
