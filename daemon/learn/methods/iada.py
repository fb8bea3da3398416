"""IADA, incremental adversarial domain adaptation (Wulfmeier, Bewley and Posner 2018).

The encoder learns to make the window's embeddings look like the source's to a discriminator, so
that the untouched head keeps working.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers

from cueline.daemon.learn.augment.basic import Augmentation
from cueline.daemon.learn.methods.base import AdaptInput, AdaptResult, Method, State
from cueline.daemon.learn.networks.parts import chain
from cueline.daemon.learn.training.loop import Stepper, infer, rates

_MIN_STEPS = 30
_DISCRIMINATOR_RATE = 1e-3
_HIDDEN = 256

Draw = Callable[[np.ndarray], np.ndarray]
"""Gives a source embedding for each class label."""


class Iada(Method):
    """Its state is the `discriminator`'s weights, and in `anchor` the embeddings to aim for."""

    trains = ("encoder",)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._encode = self.model.to_embeddings
        self._discriminator = _discriminator(self._encode.output_shape[1:])
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
        self._discriminating = Stepper(self._discriminator, loss, beta_1=0.5)
        self._discriminator.trainable = False
        self._fooling = Stepper(chain(self._encode, self._discriminator), loss, beta_1=0.5)

    def adapt(self, given: AdaptInput) -> AdaptResult:
        window, rng, batch, state = given.window, given.rng, self.model.batch, dict(given.state)
        draw = partial(given.generator, rng=rng) if given.generator else self.target(given, state)
        self._resume(state, rng)
        inputs = self.model.trunk(window.x)
        augment = Augmentation(inputs)
        steps = round(self.settings.iada.passes * len(window) / batch)
        for schedule in rates(max(steps, _MIN_STEPS), 1):
            rows = rng.integers(len(window), size=batch)
            x = augment(inputs[rows], rng) if self.settings.noise else inputs[rows]
            # The source's own class mix would force a skewed stream's samples into wrong classes.
            source = draw(window.embedding_labels[rows].ravel())
            self._step(source.reshape(window.features[rows].shape), x, schedule, given.lr_scale)
        state["discriminator"] = self.blobs.put_weights(self._discriminator.get_weights())
        return AdaptResult(state=state)

    def target(self, given: AdaptInput, state: State) -> Draw:
        """Draws from the embeddings that the head was trained on, which it records in `state`."""
        features, labels = self.anchor(given, state)
        order = np.argsort(labels, kind="stable")
        features, known = features[order], labels[order]

        def draw(labels: np.ndarray) -> np.ndarray:
            first, end = np.searchsorted(known, labels), np.searchsorted(known, labels, "right")
            return features[given.rng.integers(first, np.maximum(end, first + 1)) % len(known)]

        return draw

    def anchor(self, given: AdaptInput, state: State) -> tuple[np.ndarray, np.ndarray]:
        """The replay buffer's embeddings and labels, as they were before IADA's first increment."""
        if "anchor" not in state:
            features, labels = given.replay.embeddings
            state["anchor"] = self.blobs.put_arrays({"features": features, "labels": labels})
        arrays = self.blobs.get_arrays(state["anchor"])
        return arrays["features"], arrays["labels"]

    def _resume(self, state: State, rng: np.random.Generator) -> None:
        if "discriminator" in state:
            weights = self.blobs.get_weights(state["discriminator"])
        else:  # Drawn from the increment's seed, whatever the worker has trained before.
            old = self._discriminator.get_weights()
            weights = [rng.normal(0, (w.ndim > 1) / np.sqrt(len(w)), w.shape) for w in old]
        self._discriminator.set_weights(weights)
        self._discriminating.reset(rng)
        self._fooling.reset(rng)

    def _step(self, source: np.ndarray, x: np.ndarray, schedule: float, lr_scale: float) -> None:
        is_source = np.repeat([1, 0], source[..., 0].size).reshape(2 * len(x), -1, 1)
        features = np.concatenate([source, infer(self._encode, x)])
        self._discriminator.trainable = True
        self._discriminating.step(features, is_source, schedule * _DISCRIMINATOR_RATE)
        self._discriminator.trainable = False
        rate = schedule * lr_scale * self.settings.iada.learning_rate
        self._fooling.step(x, is_source[: len(x)], rate)


def _discriminator(shape: tuple[int, ...]) -> keras.Model:
    """It judges each embedding by itself, so over the patches of an image it is a convolution."""
    hidden = [layers.Dense(_HIDDEN, activation="leaky_relu") for _ in range(2)]
    return keras.Sequential([keras.Input(shape), *hidden, layers.Dense(1)])


METHOD = Iada
