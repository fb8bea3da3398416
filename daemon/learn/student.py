"""The model in hand: one domain's weights in the shared networks, to look through and to train."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import keras
import numpy as np
from scipy.special import softmax

from cueline.daemon.learn.classification import Classification
from cueline.daemon.learn.examples import Examples
from cueline.daemon.learn.networks import Networks
from cueline.daemon.learn.seen import Seen
from cueline.daemon.learn.segmentation import Segmentation
from cueline.daemon.learn.task import Task
from cueline.daemon.learn.trainer import Trainer, batch_size, infer
from cueline.daemon.learn.trunk import Trunk
from cueline.store.manifest import Spec

_TASKS: dict[str, Callable[[int], Task]] = {"classify": Classification, "segment": Segmentation}


def task_of(spec: Spec) -> Task:
    return _TASKS[spec.task](len(spec.classes))


class Student:
    def __init__(self, networks: Networks, spec: Spec) -> None:
        self.networks = networks
        self.task = task_of(spec)
        self.batch = self.task.batch(batch_size(spec))
        self.trunk = Trunk(networks.trunk)
        encode = self.trunk.then(networks.encoder)
        x = keras.Input(encode.input_shape[1:])
        features = encode(x)
        sites = self.task.sites(features)
        self.to_sites = keras.Model(x, sites)
        """From what `trunk` gives to the features at each site."""
        self._looking = keras.Model(
            x, keras.layers.Concatenate()(_flat(sites, networks.head(features)))
        )

    def observe(self, x: np.ndarray) -> Seen:
        site_shape, shape = self.to_sites.output_shape[1:], self.networks.head.output_shape[1:]
        sites, logits = np.hsplit(infer(self._looking, self.trunk(x)), [np.prod(site_shape)])
        probabilities = softmax(logits.reshape(len(x), *shape), axis=-1)
        labels = probabilities.argmax(-1)
        return Seen(
            x,
            probabilities,
            labels,
            self.task.kind(labels),
            sites.reshape(len(x), *site_shape).copy(),
            self.task.site_labels(labels, self.networks.encoder.output_shape[1:]),
        )

    def fit(
        self, examples: Examples, steps: int, peak: float, rng: np.random.Generator, noisy: bool
    ) -> None:
        self.trainer.fit(replace(examples, x=self.trunk(examples.x)), steps, peak, rng, noisy)

    @cached_property
    def trainer(self) -> Trainer:
        model = self.trunk.then(self.networks.encoder, self.networks.head)
        return Trainer(model, self.task, self.batch)


def _flat(*tensors: keras.KerasTensor) -> list[keras.KerasTensor]:
    return [keras.layers.Flatten()(tensor) for tensor in tensors]
