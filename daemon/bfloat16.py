"""Running a graph in bfloat16. ONNX Runtime cannot on a processor, so OpenVINO does."""

import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np


@cache
def is_fast() -> bool:
    """Other processors emulate it, or like Intel's without AMX, are quicker in float32."""
    cpu = Path("/proc/cpuinfo")
    words = set(cpu.read_text().split()) if cpu.exists() else set()
    return "amx_bf16" in words or {"avx512_bf16", "AuthenticAMD"} <= words


def compiled(
    graph: bytes, weights: dict[str, np.ndarray], threads: int
) -> Callable[[np.ndarray], np.ndarray]:
    """`graph` is ONNX, with `weights` as external data. The result is safe to share."""
    import onnx
    import openvino

    model = onnx.load_from_string(graph)
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights[tensor.name], tensor.name))
    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "bf16", "INFERENCE_NUM_THREADS": threads}
    settings |= {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
    network = core.compile_model(core.read_model(model.SerializeToString()), "CPU", settings)
    request, turn = network.create_infer_request(), threading.Lock()

    def run(x: np.ndarray) -> np.ndarray:
        with turn:  # One request already uses all of its threads.
            return request.infer([x], share_inputs=True)[0]

    return run
