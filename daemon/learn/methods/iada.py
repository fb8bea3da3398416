"""IADA, incremental adversarial domain adaptation (Wulfmeier, Bewley and Posner 2018).

The encoder learns to make the window's features look like the source's, so that the untouched
head keeps working. With source domain modelling (SDM), a generator stands in for the source.
"""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np
from keras import layers

from cueline.daemon.learn.augment.basic import Augmentation
from cueline.daemon.learn.methods.base import AdaptInput, AdaptResult
from cueline.daemon.learn.methods.iada_sdm import Generator
from cueline.daemon.learn.networks.parts import Networks, chain
from cueline.daemon.learn.training.domain_model import DomainModel
from cueline.daemon.learn.training.loop import Stepper, infer, rates
from cueline.daemon.settings import LearnSettings
from cueline.store.blobs import Blobs
from cueline.store.errors import CuelineError

_MIN_STEPS = 30
_DISCRIMINATOR_RATE = 1e-3
_HIDDEN = 256

Draw = Callable[[np.ndarray], np.ndarray]
"""Gives source-like features, one row for each class label asked for."""


class Iada:
    def __init__(self, domain_model: DomainModel, settings: LearnSettings, blobs: Blobs) -> None:
        require_encoder(domain_model.networks)
        self._domain_model = domain_model
        self._settings = settings
        self._blobs = blobs
        self._encode = domain_model.to_embeddings
        self._discriminator = _discriminator(self._encode.output_shape[1:])
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
        self._judging = Stepper(self._discriminator, loss, beta_1=0.5)
        self._discriminator.trainable = False
        self._fooling = Stepper(chain(self._encode, self._discriminator), loss, beta_1=0.5)

    def adapt(self, given: AdaptInput) -> AdaptResult:
        window, rng, batch = given.window, given.rng, self._domain_model.batch
        state = self._with_target(given)
        draw = self._target(state, rng)
        self._resume(state, rng)
        inputs = self._domain_model.trunk(window.x)
        noise = Augmentation(inputs)
        steps = round(self._settings.iada.passes * len(window) / batch)
        for lr_scale in rates(max(steps, _MIN_STEPS), 1):
            rows = rng.integers(len(window), size=batch)
            x = noise(inputs[rows], rng) if self._settings.noise else inputs[rows]
            # The source's own class mix would force a skewed stream's samples into wrong classes.
            source = draw(window.embedding_labels[rows].ravel()).reshape(
                window.features[rows].shape
            )
            self._round(source, x, lr_scale, given.lr_scale)
        state["discriminator"] = self._blobs.put_weights(self._discriminator.get_weights())
        strata = self._domain_model.observe(window.x).strata
        return AdaptResult(np.concatenate([given.memory.label, strata]), state)

    def _resume(self, state: dict[str, str], rng: np.random.Generator) -> None:
        if "discriminator" in state:
            self._discriminator.set_weights(self._blobs.get_weights(state["discriminator"]))
        else:
            _initialise(self._discriminator, rng)
        self._judging.reset(rng)
        self._fooling.reset(rng)

    def _round(self, source: np.ndarray, x: np.ndarray, lr_scale: float, bearable: float) -> None:
        is_source = np.repeat([1, 0], source[..., 0].size).reshape(2 * len(x), -1, 1)
        features = np.concatenate([source, infer(self._encode, x)])
        self._discriminator.trainable = True
        self._judging.step(features, is_source, lr_scale * _DISCRIMINATOR_RATE)
        self._discriminator.trainable = False
        rate = lr_scale * bearable * self._settings.iada.learning_rate
        self._fooling.step(x, is_source[: len(x)], rate)

    def _with_target(self, given: AdaptInput) -> dict[str, str]:
        """The lesson's state, with the features to aim for.

        Those are the ones the head was trained on: the source's, or after COSS, its replay's.
        """
        state = dict(given.state)
        if "anchor" not in state and "generator" not in state:
            features, labels = given.replay.embeddings
            state["anchor"] = self._blobs.put_arrays({"features": features, "labels": labels})
        if self._settings.method == "iada-sdm" and "generator" not in state:
            anchor = self._blobs.get_arrays(state.pop("anchor"))
            classes = given.window.probabilities.shape[-1]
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
