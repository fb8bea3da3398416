"""Mixed precision for learning. Weights are stored, and versions served, in float32."""

from dataclasses import replace
from pathlib import Path

import keras

from cueline.daemon.learn.networks.parts import Networks


def with_mixed_precision(networks: Networks) -> Networks:
    """A copy whose encoder computes in bfloat16, if the processor can. Its model is not loaded."""
    if not _has_fast_bfloat16():
        return networks
    copy = networks.with_own_model()
    for layer in copy.encoder.layers:
        layer.dtype_policy = "mixed_bfloat16"
    features = keras.layers.Activation("linear", dtype="float32")(copy.encoder.output)
    # A layer takes a new policy only when it is built.
    return replace(copy, encoder=keras.Model(copy.encoder.input, features)).with_own_model()


def _has_fast_bfloat16() -> bool:
    """Other processors emulate it, or like Intel's without AMX, are quicker in float32."""
    cpu = Path("/proc/cpuinfo")
    words = set(cpu.read_text().split()) if cpu.exists() else set()
    return "amx_bf16" in words or {"avx512_bf16", "AuthenticAMD"} <= words
