"""The model in hand: one domain's weights in the shared networks, to look through and to train."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import keras
import numpy as np
from scipy.special import softmax

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.networks.parts import Networks
from cueline.daemon.learn.tasks.base import Task
from cueline.daemon.learn.tasks.classification import Classification
from cueline.daemon.learn.tasks.segmentation import Segmentation
from cueline.daemon.learn.training.feature_cache import FeatureCache
from cueline.daemon.learn.training.loop import Trainer, batch_size, infer
from cueline.store.manifest import Spec

_TASKS: dict[str, Callable[[int], Task]] = {"classify": Classification, "segment": Segmentation}


def task_of(spec: Spec) -> Task:
    return _TASKS[spec.task](len(spec.classes))


class DomainModel:
    def __init__(self, networks: Networks, spec: Spec) -> None:
        self.networks = networks
        self.task = task_of(spec)
        self.batch = self.task.batch(batch_size(spec))
        self.trunk = FeatureCache(networks.trunk)
        encode = self.trunk.then(networks.encoder)
        x = keras.Input(encode.input_shape[1:])
        features = encode(x)
        embeddings = self.task.embeddings(features)
        self.to_embeddings = keras.Model(x, embeddings)
        """From what `trunk` gives to the features at each site."""
        self._looking = keras.Model(
            x, keras.layers.Concatenate()(_flat(embeddings, networks.head(features)))
        )

    def observe(self, x: np.ndarray) -> ModelOutputs:
        embedding_shape, shape = (
            self.to_embeddings.output_shape[1:],
            self.networks.head.output_shape[1:],
        )
        embeddings, logits = np.hsplit(
            infer(self._looking, self.trunk(x)), [np.prod(embedding_shape)]
        )
        probabilities = softmax(logits.reshape(len(x), *shape), axis=-1)
        labels = probabilities.argmax(-1)
        return ModelOutputs(
            x,
            probabilities,
            labels,
            self.task.stratum(labels),
            embeddings.reshape(len(x), *embedding_shape).copy(),
            self.task.embedding_labels(labels, self.networks.encoder.output_shape[1:]),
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
