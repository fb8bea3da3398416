"""The form in which networks learn. It is never stored, and its weights stay in float32."""

from dataclasses import replace

import keras

from cueline.daemon import bfloat16
from cueline.daemon.learn.networks.convolutions import with_quick_convolutions
from cueline.daemon.learn.networks.parts import Networks


def for_learning(networks: Networks) -> Networks:
    """The networks themselves if nothing is quicker, or else a copy whose model is not loaded.

    If batch normalisation is there to bear the rounding, an encoder of images computes in bfloat16
    where the processor is quicker at that.
    """
    encoder = with_quick_convolutions(networks.encoder)
    lowers = bfloat16.is_fast() and len(networks.trunk.input_shape) == 4 and networks.norm_layers
    if encoder is networks.encoder and not lowers:
        return networks
    copy = replace(networks, encoder=encoder).with_own_model()
    if not lowers:
        return copy
    for layer in copy.encoder.layers:
        layer.dtype_policy = "mixed_bfloat16"
    features = keras.layers.Activation("linear", dtype="float32")(copy.encoder.output)
    # A layer takes a new policy only when it is built.
    return replace(copy, encoder=keras.Model(copy.encoder.input, features)).with_own_model()
