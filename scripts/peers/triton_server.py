"""PyTriton, on the port that it is given."""

import os
import sys

import numpy as np
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig
from session import Session

session = Session()


@batch
def infer(x: np.ndarray) -> dict[str, np.ndarray]:
    return {"probabilities": session(x)}


config = TritonConfig(
    http_address="127.0.0.1", http_port=int(sys.argv[1]), allow_grpc=False, allow_metrics=False
)
with Triton(config=config) as triton:
    inputs = [Tensor(name="x", dtype=np.float32, shape=tuple(session.shape))]
    outputs = [Tensor(name="probabilities", dtype=np.float32, shape=(-1,))]
    triton.bind(
        "default",
        infer,
        inputs,
        outputs,
        config=ModelConfig(max_batch_size=int(os.environ["BATCH"])),
    )
    triton.serve()
