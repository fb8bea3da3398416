"""IADA, incremental adversarial domain adaptation (Wulfmeier, Bewley and Posner 2018).

The encoder learns to make the window's features look like the source's, so that the untouched
head keeps working. With source domain modelling (SDM), a generator stands in for the source.
"""

from collections.abc import Callable
from functools import cached_property

import keras
import numpy as np
from keras import layers

from cueline.daemon.learn.method import Learnt, Lesson, Observer
from cueline.daemon.learn.networks import Networks, chain
from cueline.daemon.learn.noise import Noise
from cueline.daemon.learn.trainer import Stepper, batch_size, infer, rates
from cueline.daemon.settings import LearnSettings
from cueline.store.blobs import Blobs
from cueline.store.errors import CuelineError
from cueline.store.manifest import Spec

_LEAST_STEPS = 30
_DISCRIMINATOR_RATE = 1e-3
_GENERATOR_RATE = 1e-3
_GENERATOR_STEPS = 1_500
_LATENT = 32
_HIDDEN = 256

Draw = Callable[[np.ndarray], np.ndarray]
"""Gives source-like features, one row for each class label asked for."""


class _Duel:
    """A forger, and a discriminator that tells its output from the real thing."""

    def __init__(self, forger: keras.Model) -> None:
        self.forger = forger
        self.discriminator = _perceptron(forger.output_shape[-1], layers.Dense(1))
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
        self._judging = Stepper(self.discriminator, loss, momentum=0.5)
        self.discriminator.trainable = False
        self._fooling = Stepper(chain(forger, self.discriminator), loss, momentum=0.5)

    def reset(self, rng: np.random.Generator) -> None:
        self._judging.reset(rng)
        self._fooling.reset(rng)

    def round(self, real: np.ndarray, x: np.ndarray, pace: float, rate: float) -> None:
        truth = np.repeat([[1], [0]], len(x), axis=0)
        both = np.concatenate([real, infer(self.forger, x)])
        self.discriminator.trainable = True
        self._judging.step(both, truth, pace * _DISCRIMINATOR_RATE)
        self.discriminator.trainable = False
        self._fooling.step(x, truth[: len(x)], pace * rate)


class SourceModel:
    """SDM's generator of source features, by class."""

    def __init__(self, networks: Networks, blobs: Blobs) -> None:
        width, classes = networks.head.input_shape[-1], networks.head.output_shape[-1]
        self._blobs = blobs
        self._one_hot = np.eye(classes, dtype=np.float32)
        self._generator = _perceptron(_LATENT + classes, layers.Dense(width))

    def fit(self, features: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> str:
        _initialise(self._generator, rng)
        _initialise(self._duel.discriminator, rng)
        self._duel.reset(rng)
        for pace in rates(_GENERATOR_STEPS, 1):
            rows = rng.integers(len(labels), size=128)
            real = np.hstack([features[rows], self._one_hot[labels[rows]]])
            self._duel.round(real, self._seeds(labels[rows], rng), pace, _GENERATOR_RATE)
        return self._blobs.put_weights(self._generator.get_weights())

    def load(self, key: str, rng: np.random.Generator) -> Draw:
        self._generator.set_weights(self._blobs.get_weights(key))
        return lambda labels: np.maximum(infer(self._generator, self._seeds(labels, rng)), 0)

    @cached_property
    def _duel(self) -> _Duel:
        """The discriminator sees the class too, so that each class gets features of its own."""
        seeds = keras.Input(self._generator.input_shape[1:])
        labelled = layers.concatenate([self._generator(seeds), seeds[:, _LATENT:]])
        return _Duel(keras.Model(seeds, labelled))

    def _seeds(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.hstack([rng.standard_normal((len(labels), _LATENT)), self._one_hot[labels]])


class Iada:
    def __init__(
        self,
        networks: Networks,
        spec: Spec,
        settings: LearnSettings,
        blobs: Blobs,
        source_model: SourceModel,
    ) -> None:
        if not networks.encoder.trainable_weights:
            raise CuelineError("IADA trains the encoder, which a frozen trunk lacks. Use coss.")
        self._settings = settings
        self._blobs = blobs
        self._source_model = source_model
        self._batch = batch_size(spec)
        self._observe = Observer(networks)
        self._duel = _Duel(chain(networks.trunk, networks.encoder))

    def adapt(self, lesson: Lesson) -> Learnt:
        window, rng, settings = lesson.window, lesson.rng, self._settings.iada
        state = self._with_target(lesson)
        draw = self._target(state, rng)
        if "discriminator" in state:
            self._duel.discriminator.set_weights(self._blobs.get_weights(state["discriminator"]))
        else:
            _initialise(self._duel.discriminator, rng)
        self._duel.reset(rng)
        noise, labels = Noise(window.x), window.labels
        steps = max(_LEAST_STEPS, round(settings.passes * len(window) / self._batch))
        for pace in rates(steps, 1):
            rows = rng.integers(len(window), size=self._batch)
            x = noise(window.x[rows], rng) if self._settings.noise else window.x[rows]
            # The source's own class mix would force a skewed stream's samples into wrong classes.
            self._duel.round(draw(labels[rows]), x, pace, settings.learning_rate)
        state["discriminator"] = self._blobs.put_weights(self._duel.discriminator.get_weights())
        return Learnt(np.concatenate([lesson.memory.label, self._observe(window.x).labels]), state)

    def _with_target(self, lesson: Lesson) -> dict[str, str]:
        """The lesson's state, with the features to aim for.

        Those are the ones the head was trained on: the source's, or after COSS, its replay's.
        """
        state = dict(lesson.state)
        if "anchor" not in state and "generator" not in state:
            anchor = {"features": lesson.replay.features, "labels": lesson.memory.label}
            state["anchor"] = self._blobs.put_arrays(anchor)
        if self._settings.method == "iada-sdm" and "generator" not in state:
            anchor = self._blobs.get_arrays(state.pop("anchor"))
            state["generator"] = self._source_model.fit(**anchor, rng=lesson.rng)
        return state

    def _target(self, state: dict[str, str], rng: np.random.Generator) -> Draw:
        if "generator" in state:
            return self._source_model.load(state["generator"], rng)
        anchor = self._blobs.get_arrays(state["anchor"])
        order = np.argsort(anchor["labels"], kind="stable")
        features, known = anchor["features"][order], anchor["labels"][order]

        def draw(labels: np.ndarray) -> np.ndarray:
            first, end = np.searchsorted(known, labels), np.searchsorted(known, labels, "right")
            return features[rng.integers(first, np.maximum(end, first + 1)) % len(known)]

        return draw


def _perceptron(inputs: int, last: keras.Layer) -> keras.Model:
    hidden = [layers.Dense(_HIDDEN, activation="leaky_relu") for _ in range(2)]
    return keras.Sequential([keras.Input((inputs,)), *hidden, last])


def _initialise(network: keras.Model, rng: np.random.Generator) -> None:
    """Fresh weights from the increment's seed, whatever the worker trained before."""
    network.set_weights(
        [rng.normal(0, (w.ndim > 1) / np.sqrt(len(w)), w.shape) for w in network.get_weights()]
    )
