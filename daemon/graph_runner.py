"""Running an exported graph, with one version's weights bound to it at load."""

import io
import math
import os
import sys
import tempfile
import threading
import time
import timeit
import zipfile
from collections.abc import Callable
from contextlib import redirect_stdout

import numpy as np
import onnxruntime as ort

from cueline.daemon.quiet_stderr import quiet_stderr
from cueline.daemon.threads import limit_tensorflow, usable_cores
from cueline.store.blobs import Blobs, weight_name
from cueline.store.manifest import Manifest

# cueline also sets ORT_DISABLE_TELEMETRY, but too late if the caller imported onnxruntime first.
ort.disable_telemetry_events()

_MAX_VALUES = 2**18
"""The most input values in one batch, which bounds a graph's working memory."""
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_ALL_CORES = threading.Lock()
"""Graphs that use every core take turns, since their spinning threads would slow each other."""

Run = Callable[[np.ndarray], np.ndarray]


def needs_tensorflow(blobs: Blobs, manifest: Manifest) -> bool:
    fronts = {domain.front.graph for domain in manifest.domains.values() if domain.front}
    return any(_is_saved_model(blobs.get(graph)) for graph in {*manifest.graphs.values(), *fronts})


class Graph:
    def __init__(
        self, graph: bytes, weights: list[np.ndarray], threads: int, may_use_gpu: bool = False
    ) -> None:
        if saved := _is_saved_model(graph):
            self._run, shape = _tensorflow(graph, weights)
        else:
            self._run, shape = _onnx(graph, weights, threads, may_use_gpu)
        self.weight_bytes = sum(weight.nbytes for weight in weights)
        self._batch = max(1, _MAX_VALUES // math.prod(shape))
        self.platform = "tensorflow_savedmodel" if saved else "onnx_onnxv1"
        self._sample = np.zeros((1, *shape), np.float32)
        for _ in range(2):  # The first run is slow; no request should pay.
            began = time.thread_time()
            self(self._sample)
        self.seconds = math.inf if saved else (time.thread_time() - began) * max(threads, 1)
        """The CPU time for one sample. It is unknown for TensorFlow, which uses other threads."""

    def best_seconds(self) -> float:
        """The best wall-clock time for one sample in ten runs."""
        return min(timeit.repeat(lambda: self(self._sample), number=1, repeat=10))

    def run_with(self, wrap: Callable[[Run], Run]) -> None:
        """Answer through a wrapper around the present runner, from the next call on."""
        self._run = wrap(self._run)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if len(x) <= self._batch:
            return self._run(x.astype(np.float32, copy=False))
        return np.concatenate([self(x[i : i + self._batch]) for i in range(0, len(x), self._batch)])


def _is_saved_model(graph: bytes) -> bool:
    """A SavedModel is stored as a zip file; any other graph is ONNX."""
    return graph.startswith(b"PK")


def _onnx(
    graph: bytes, weights: list[np.ndarray], threads: int, may_use_gpu: bool
) -> tuple[Run, list[int]]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads or usable_cores()
    # A server's threads spin between a large model's layers, but never between requests.
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(threads > 1)))
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_cpu_mem_arena = False  # An arena for each cached model would add up.
    options.log_severity_level = 4
    values = [ort.OrtValue.ortvalue_from_numpy(weight) for weight in weights]
    # They are copied into the session, so they need not outlive its creation.
    options.add_external_initializers(list(map(weight_name, range(len(weights)))), values)
    if may_use_gpu and _CUDA in ort.get_available_providers():
        session = _on_gpu(graph, options)
    else:
        session = ort.InferenceSession(graph, options, providers=[_CPU])
    outputs = [session.get_outputs()[0].name]

    def run(x: np.ndarray) -> np.ndarray:
        return session.run(outputs, {"x": x})[0]

    def run_alone(x: np.ndarray) -> np.ndarray:
        with _ALL_CORES:
            return run(x)

    return run_alone if threads > 1 else run, session.get_inputs()[0].shape[1:]


def _on_gpu(graph: bytes, options: ort.SessionOptions) -> ort.InferenceSession:
    """If CUDA does not work, ONNX Runtime prints why, and takes the processor."""
    with redirect_stdout(sys.stderr):
        ort.preload_dlls()
        # TensorFloat-32 would move the answers away from those that the gate has checked.
        return ort.InferenceSession(graph, options, providers=[(_CUDA, {"use_tf32": 0}), _CPU])


def _tensorflow(graph: bytes, weights: list[np.ndarray]) -> tuple[Run, list[int]]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    limit_tensorflow(usable_cores())
    with tempfile.TemporaryDirectory() as folder, quiet_stderr():
        import tensorflow as tf

        zipfile.ZipFile(io.BytesIO(graph)).extractall(folder)
        saved = tf.saved_model.load(folder)
    bound = [tf.constant(weight) for weight in weights]
    shape = saved.signatures["serve"].structured_input_signature[1]["x"].shape[1:]
    return lambda x: saved.serve([x, *bound]).numpy(), list(shape)
