"""IADA, incremental adversarial domain adaptation (Wulfmeier, Bewley and Posner 2018).

The encoder learns to make the window's features look like the source's, so that the untouched
head keeps working. With source domain modelling (SDM), a generator stands in for the source.
"""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np
from keras import layers

from cueline.daemon.learn.generator import Generator
from cueline.daemon.learn.method import Learnt, Lesson
from cueline.daemon.learn.networks import Networks, chain
from cueline.daemon.learn.noise import Noise
from cueline.daemon.learn.student import Student
from cueline.daemon.learn.trainer import Stepper, infer, rates
from cueline.daemon.settings import LearnSettings
from cueline.store.blobs import Blobs
from cueline.store.errors import CuelineError

_LEAST_STEPS = 30
_DISCRIMINATOR_RATE = 1e-3
_HIDDEN = 256

Draw = Callable[[np.ndarray], np.ndarray]
"""Gives source-like features, one row for each class label asked for."""


class Iada:
    def __init__(self, student: Student, settings: LearnSettings, blobs: Blobs) -> None:
        require_encoder(student.networks)
        self._student = student
        self._settings = settings
        self._blobs = blobs
        self._encode = student.to_sites
        self._discriminator = _discriminator(self._encode.output_shape[1:])
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
        self._judging = Stepper(self._discriminator, loss, beta_1=0.5)
        self._discriminator.trainable = False
        self._fooling = Stepper(chain(self._encode, self._discriminator), loss, beta_1=0.5)

    def adapt(self, lesson: Lesson) -> Learnt:
        window, rng, batch = lesson.window, lesson.rng, self._student.batch
        state = self._with_target(lesson)
        draw = self._target(state, rng)
        self._resume(state, rng)
        inputs = self._student.trunk(window.x)
        noise = Noise(inputs)
        steps = round(self._settings.iada.passes * len(window) / batch)
        for pace in rates(max(steps, _LEAST_STEPS), 1):
            rows = rng.integers(len(window), size=batch)
            x = noise(inputs[rows], rng) if self._settings.noise else inputs[rows]
            # The source's own class mix would force a skewed stream's samples into wrong classes.
            source = draw(window.site_labels[rows].ravel()).reshape(window.features[rows].shape)
            self._round(source, x, pace, lesson.pace)
        state["discriminator"] = self._blobs.put_weights(self._discriminator.get_weights())
        kinds = self._student.observe(window.x).kinds
        return Learnt(np.concatenate([lesson.memory.label, kinds]), state)

    def _resume(self, state: dict[str, str], rng: np.random.Generator) -> None:
        if "discriminator" in state:
            self._discriminator.set_weights(self._blobs.get_weights(state["discriminator"]))
        else:
            _initialise(self._discriminator, rng)
        self._judging.reset(rng)
        self._fooling.reset(rng)

    def _round(self, source: np.ndarray, x: np.ndarray, pace: float, bearable: float) -> None:
        is_source = np.repeat([1, 0], source[..., 0].size).reshape(2 * len(x), -1, 1)
        features = np.concatenate([source, infer(self._encode, x)])
        self._discriminator.trainable = True
        self._judging.step(features, is_source, pace * _DISCRIMINATOR_RATE)
        self._discriminator.trainable = False
        rate = pace * bearable * self._settings.iada.learning_rate
        self._fooling.step(x, is_source[: len(x)], rate)

    def _with_target(self, lesson: Lesson) -> dict[str, str]:
        """The lesson's state, with the features to aim for.

        Those are the ones the head was trained on: the source's, or after COSS, its replay's.
        """
        state = dict(lesson.state)
        if "anchor" not in state and "generator" not in state:
            features, labels = lesson.replay.sites
            state["anchor"] = self._blobs.put_arrays({"features": features, "labels": labels})
        if self._settings.method == "iada-sdm" and "generator" not in state:
            anchor = self._blobs.get_arrays(state.pop("anchor"))
            classes = lesson.window.probabilities.shape[-1]
            generator = Generator.fit(anchor["features"], anchor["labels"], classes)
            state["generator"] = generator.save(self._blobs)
        return state

    def _target(self, state: dict[str, str], rng: np.random.Generator) -> Draw:
        if "generator" in state:
            return partial(Generator.load(self._blobs, state["generator"]), rng=rng)
        anchor = self._blobs.get_arrays(state["anchor"])
        order = np.argsort(anchor["labels"], kind="stable")
        features, known = anchor["features"][order], anchor["labels"][order]

        def draw(labels: np.ndarray) -> np.ndarray:
            first, end = np.searchsorted(known, labels), np.searchsorted(known, labels, "right")
            return features[rng.integers(first, np.maximum(end, first + 1)) % len(known)]

        return draw


def require_encoder(networks: Networks) -> None:
    if not networks.encoder.trainable_weights:
        raise CuelineError("IADA trains the encoder, which a frozen trunk lacks. Use coss.")


def _discriminator(shape: tuple[int, ...]) -> keras.Model:
    """It judges each site by itself, which for the patches of a feature map is a convolution."""
    hidden = [layers.Dense(_HIDDEN, activation="leaky_relu") for _ in range(2)]
    return keras.Sequential([keras.Input(shape), *hidden, layers.Dense(1)])


def _initialise(network: keras.Model, rng: np.random.Generator) -> None:
    """Fresh weights from the increment's seed, whatever the worker trained before."""
    network.set_weights(
        [rng.normal(0, (w.ndim > 1) / np.sqrt(len(w)), w.shape) for w in network.get_weights()]
    )
