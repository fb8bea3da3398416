"""ROID (Marsden, Döbler and Yang 2024).

It trains the normalisation scales and shifts on samples weighted by certainty and diversity, adds
consistency with an augmented view, pulls the weights back to the source's after each step, and
corrects its outputs by the batch's class mix.
"""

from typing import Any

import keras
import numpy as np
from keras import ops
from scipy.special import entr

from baselines.bn import BatchNorm
from baselines.views import augmented

_LEARNING_RATE = 1e-3
_TEMPERATURE = 1 / 3
_TENDENCY_MOMENTUM = 0.9
_SOURCE_SHARE = 0.01
_MAX_PROBABILITY = 0.99


class Roid(BatchNorm):
    def __init__(self, model: keras.Model, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        self._rng, classes = rng, model.output_shape[-1]
        self._source = [ops.convert_to_numpy(weight) for weight in model.trainable_weights]
        self._prior = np.full(classes, 1 / classes)
        self._tendency = self._prior
        """The moving average of the model's outputs."""
        views = [keras.Input(model.input_shape[1:]) for _ in range(2)]
        self._paired = keras.Model(views, ops.stack([model(view) for view in views], 1))
        self._paired.compile(keras.optimizers.Adam(_LEARNING_RATE), _loss)

    def observe(self, x: np.ndarray) -> np.ndarray:
        probabilities = super().observe(x)
        self._prior = smoothed_prior(probabilities)
        return probabilities

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities * self._prior).argmax(1)

    def train(self, x: np.ndarray, probabilities: np.ndarray) -> None:
        weights = sample_weights(probabilities, self._tendency)
        self._tendency = _mixed(self._tendency, probabilities.mean(0), 1 - _TENDENCY_MOMENTUM)
        views = [x.astype(np.float32), augmented(x, self._rng)]
        self._paired.train_on_batch(views, probabilities, weights.astype(np.float32))
        for weight, source in zip(self.model.trainable_weights, self._source, strict=True):
            weight.assign(_mixed(ops.convert_to_numpy(weight), source, _SOURCE_SHARE))


def sample_weights(probabilities: np.ndarray, tendency: np.ndarray) -> np.ndarray:
    """High for a certain output that is unlike the recent ones; zero below the mean diversity."""
    lengths = np.linalg.norm(probabilities, axis=1) * np.linalg.norm(tendency)
    diversity = _unit_range(1 - probabilities @ tendency / lengths)
    certainty = _unit_range(-entr(probabilities).sum(1))
    return np.exp(diversity * certainty / _TEMPERATURE) * (diversity >= diversity.mean())


def smoothed_prior(probabilities: np.ndarray) -> np.ndarray:
    mix = probabilities.mean(0)
    smoothed = mix + 1 / (min(probabilities.shape) * mix.max())
    return smoothed / smoothed.sum()


def _loss(_unused_target: Any, logits: Any) -> Any:
    """The soft likelihood ratio of the plain view, plus both views' symmetric cross-entropy."""
    plain, other = ops.unstack(ops.log_softmax(logits), 2, axis=1)
    clipped = ops.minimum(ops.exp(plain), _MAX_PROBABILITY)
    ratio = clipped * ops.log(clipped / (1 - clipped) + 1e-5)
    return -ops.sum(ratio + (ops.exp(plain) * other + ops.exp(other) * plain) / 2, -1)


def _mixed(old: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    return (1 - share) * old + share * new


def _unit_range(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / (np.ptp(values) or 1)
