"""The ONNX Runtime session that every serving peer runs. MODEL and THREADS describe it."""

import os

import numpy as np
import onnxruntime as ort


class Session:
    def __init__(self) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = int(os.environ["THREADS"])
        options.add_session_config_entry("session.intra_op.allow_spinning", os.environ["SPIN"])
        self._session = ort.InferenceSession(os.environ["MODEL"], options)
        self._input = self._session.get_inputs()[0]
        self.shape = self._input.shape[1:]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = x.reshape(-1, *self.shape).astype(np.float32, copy=False)
        return self._session.run(None, {self._input.name: x})[0]
