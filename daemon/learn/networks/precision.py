"""Mixed precision for learning. Weights are stored in float32."""

from dataclasses import replace

import keras

from cueline.daemon import bfloat16
from cueline.daemon.learn.networks.parts import Networks


def with_mixed_precision(networks: Networks) -> Networks:
    """A copy whose encoder computes in bfloat16, if the processor can. Its model is not loaded."""
    if not bfloat16.is_fast():
        return networks
    copy = networks.with_own_model()
    for layer in copy.encoder.layers:
        layer.dtype_policy = "mixed_bfloat16"
    features = keras.layers.Activation("linear", dtype="float32")(copy.encoder.output)
    # A layer takes a new policy only when it is built.
    return replace(copy, encoder=keras.Model(copy.encoder.input, features)).with_own_model()
