"""The loaded model: the shared networks with one domain's weights, for inference and training."""

import math
from dataclasses import replace
from functools import cached_property

import keras
import numpy as np

from cueline.daemon.gate.outputs import BoxOutputs, ModelOutputs
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.networks.parts import Networks
from cueline.daemon.learn.tasks.registry import task_of
from cueline.daemon.learn.training.feature_cache import FeatureCache
from cueline.daemon.learn.training.loop import Trainer, batch_size, infer
from cueline.daemon.measure.boxes import stability
from cueline.daemon.measure.similarity import evenly
from cueline.store.manifest import Spec

_MAX_ACTIVATIONS, _MIN_BATCH = 2**24, 8
_MAX_MIRRORED = 60


class DomainModel:
    def __init__(self, networks: Networks, spec: Spec) -> None:
        self.networks = networks
        self.task = task_of(spec)
        self.batch = min(
            self.task.batch(batch_size(spec)), _affordable_batch(networks.encoder, spec)
        )
        self.trunk = FeatureCache(networks.trunk)
        encode = self.trunk.then(networks.encoder)
        x = keras.Input(encode.input_shape[1:])
        features = encode(x)
        embeddings = self.task.embeddings(features)
        self.to_embeddings = keras.Model(x, embeddings)
        """Maps the trunk's output to embeddings: one for each sample, or one for each patch."""
        outputs = self.task.activation(networks.head(features))
        flat = [keras.layers.Flatten()(y) for y in (embeddings, outputs)]
        self._output_shape = spec.output_shape
        self._embeddings_and_outputs = keras.Model(x, keras.layers.Concatenate()(flat))

    def observe(self, x: np.ndarray) -> ModelOutputs:
        embedding_shape = self.to_embeddings.output_shape[1:]
        both = infer(self._embeddings_and_outputs, self.trunk(x))
        embeddings, outputs = np.hsplit(both, [np.prod(embedding_shape)])
        return self.task.outputs(
            x,
            outputs.reshape(len(x), *self._output_shape).copy(),
            embeddings.reshape(len(x), *embedding_shape).copy(),
            self.networks.encoder.output_shape[1:],
        )

    def stability(self, window: ModelOutputs) -> np.ndarray | None:
        """For a detector, how well its boxes in each frame survive mirroring that frame."""
        if not isinstance(window, BoxOutputs):
            return None
        some = window[evenly(len(window), _MAX_MIRRORED)]
        return stability(some.boxes, self.observe(some.x[:, :, ::-1]).predictions)

    def fit(
        self,
        examples: Examples,
        steps: int,
        peak_lr: float,
        rng: np.random.Generator,
        augment: bool,
    ) -> None:
        self.trainer.fit(replace(examples, x=self.trunk(examples.x)), steps, peak_lr, rng, augment)

    @cached_property
    def trainer(self) -> Trainer:
        model = self.trunk.then(self.networks.encoder, self.networks.head)
        return Trainer(model, self.task, self.batch)


def _affordable_batch(encoder: keras.Model, spec: Spec) -> int:
    """The largest power of two whose activations, which training keeps, fit in memory."""
    outputs = keras.tree.flatten([layer.output for layer in encoder.layers if layer.weights])
    side = max(spec.shape)  # A network that takes any size leaves its sides open.
    values = sum(math.prod(size or side for size in output.shape[1:]) for output in outputs)
    return max(_MIN_BATCH, 2 ** int(math.log2(_MAX_ACTIVATIONS / (1 + values))))
