"""Tent: minimise entropy through the normalisation scales and shifts (Wang et al. 2021)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from baselines.bn import BatchNorm

_LEARNING_RATE = 1e-3


class Tent(BatchNorm):
    def __init__(self, model: keras.Model, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        model.compile(keras.optimizers.Adam(_LEARNING_RATE), _entropy)

    def train(self, x: np.ndarray, probabilities: np.ndarray) -> None:
        self.model.train_on_batch(x.astype(np.float32), probabilities)


def _entropy(_unused_target: Any, logits: Any) -> Any:
    return -ops.sum(ops.softmax(logits) * ops.log_softmax(logits), -1)
