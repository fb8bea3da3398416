"""Training with batch normalisation switched on, and estimating its statistics anew.

The stored networks keep those layers frozen, so this works on a copy of the loaded model.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.training.domain_model import DomainModel
from cueline.daemon.learn.training.loop import Trainer

_STATISTICS_BATCHES = 4
"""Statistics are taken from batches that are this many times as large as those of training."""


class BatchNormTrainer:
    def __init__(self, model: DomainModel) -> None:
        self._loaded, self._copy = model, model.networks.with_own_model()
        for layer in self._copy.norm_layers:
            layer.trainable = True
        self._model = model.trunk.then(self._copy.encoder, self._copy.head)
        self._trainer = Trainer(self._model, model.task.for_batch_norm(), model.batch)

    def fit(
        self,
        examples: Examples,
        other: Examples | None,
        steps: int,
        peak_lr: float,
        rng: np.random.Generator,
        augment: bool,
    ) -> None:
        """Batches of `other` are normalised by themselves, which aligns the two sets' features."""
        trunk = self._loaded.trunk
        examples = replace(examples, x=trunk(examples.x))
        other = replace(other, x=trunk(other.x)) if other else None
        with self._working():
            self._trainer.fit(examples, steps, peak_lr, rng, augment, other=other)

    def estimate_statistics(self, x: np.ndarray) -> None:
        """`x` must be shuffled."""
        count = max(1, len(x) // (_STATISTICS_BATCHES * self._loaded.batch))
        with self._working():
            for done, batch in enumerate(np.array_split(self._loaded.trunk(x), count)):
                for layer in self._copy.norm_layers:
                    layer.momentum = done / (done + 1)  # This makes the moving average a mean.
                self._model(batch.astype(np.float32), training=True)

    @contextmanager
    def _working(self) -> Iterator[None]:
        self._copy.load_model(self._loaded.networks.model_weights())
        yield
        self._loaded.networks.load_model(self._copy.model_weights())
