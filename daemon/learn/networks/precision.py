"""Mixed precision for learning. Weights are stored, and versions served, in float32."""

from dataclasses import replace
from pathlib import Path

import keras

from cueline.daemon.learn.networks.parts import Networks


def with_mixed_precision(networks: Networks) -> Networks:
    """A copy whose encoder computes in bfloat16, if the processor can. Its model is not loaded."""
    if not _has_bfloat16():
        return networks
    copy = networks.with_own_model()
    for layer in copy.encoder.layers:
        layer.dtype_policy = "mixed_bfloat16"
    features = keras.layers.Activation("linear", dtype="float32")(copy.encoder.output)
    # A layer takes a new policy only when it is built.
    return replace(copy, encoder=keras.Model(copy.encoder.input, features)).with_own_model()


def _has_bfloat16() -> bool:
    """Without these instructions, a processor emulates bfloat16, which is slower than float32."""
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and bool({"avx512_bf16", "amx_bf16"} & set(cpu.read_text().split()))
