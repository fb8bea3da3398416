"""The training and inference loops. Each step is compiled once and reused by every increment."""

import math
from collections.abc import Callable

import keras
import numpy as np

from cueline.daemon.learn.augment.basic import Augmentation
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.tasks.base import Task
from cueline.daemon.stream.plan import window_size
from cueline.store.manifest import Spec

_WARM_UP_STEPS = 5
_WEIGHT_DECAY = 0.1
_BATCH_VALUES = 2**22
_INFERENCE_VALUES = 2**17
"""Input values in an inference batch: few enough for the activations to fit the CPU's cache."""


class Stepper:
    """A compiled model with its optimiser. Batches keep one shape, so nothing is retraced."""

    def __init__(self, model: keras.Model, loss: keras.losses.Loss, **adam: float) -> None:
        self.model = model
        # Under TensorFlow, "auto" keeps XLA for a GPU: on a CPU, oneDNN's convolutions are quicker.
        model.compile(keras.optimizers.Adam(**adam), loss, jit_compile="auto")
        model.optimizer.build(model.trainable_variables)

    def reset(self, rng: np.random.Generator) -> None:
        """Reset optimiser and dropout seeds, so that results do not depend on earlier runs."""
        for variable in self.model.optimizer.variables:
            variable.assign(np.zeros(variable.shape, variable.dtype))
        for variable in self.model.non_trainable_variables:
            if "seed_generator" in variable.path:
                variable.assign(np.array([rng.integers(2**31), 0], variable.dtype))

    def step(self, x: np.ndarray, y: np.ndarray, rate: float) -> None:
        self.model.optimizer.learning_rate = rate
        self.model.train_on_batch(
            x.astype(np.float32, copy=False), y.astype(np.float32, copy=False)
        )


class Trainer:
    """Fits a model that outputs logits."""

    def __init__(self, model: keras.Model, task: Task, batch: int) -> None:
        self.batch = batch
        self._task = task
        self._stepper = Stepper(model, task.loss, weight_decay=_WEIGHT_DECAY)

    def steps(self, samples: float, min_steps: int = 1) -> int:
        return max(min_steps, math.ceil(samples / self.batch))

    def fit(
        self,
        examples: Examples,
        steps: int,
        peak_lr: float,
        rng: np.random.Generator,
        augment: bool = True,
        advance: Callable[[], None] = lambda: None,
        other: Examples | None = None,
    ) -> None:
        """Every second batch comes from `other`, if that is given."""
        noise = Augmentation(examples.x) if augment else None
        sets = [examples, *filter(None, [other])]
        self._stepper.reset(rng)
        turns = math.ceil(steps / len(sets))
        rows = [each.drawn(turns * self.batch, rng).reshape(turns, self.batch) for each in sets]
        for step, rate in enumerate(rates(steps, peak_lr)):
            turn, index = divmod(step, len(sets))
            self._stepper.step(
                *self._task.prepare(sets[index][rows[index][turn]], noise, rng), rate
            )
            advance()


def batch_size(spec: Spec) -> int:
    if window_size(spec, None) >= 400 and spec.is_small:
        return 128
    return min(32, max(8, _BATCH_VALUES // math.prod(spec.shape)))


def rates(steps: int, peak_lr: float) -> np.ndarray:
    """The learning rate of each step: a short linear warm-up, then linear decay to zero."""
    step = np.arange(steps)
    return peak_lr * np.minimum((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / steps)


def infer(model: keras.Model, x: np.ndarray) -> np.ndarray:
    if not len(x):
        return np.zeros((0, *model.output_shape[1:]), np.float32)
    size = max(16, _INFERENCE_VALUES // x[0].size)
    batches = (x[i : i + size].astype(np.float32, copy=False) for i in range(0, len(x), size))
    return np.concatenate([_predict(model, batch, size) for batch in batches])


def _predict(model: keras.Model, x: np.ndarray, size: int) -> np.ndarray:
    if keras.backend.backend() != "jax":
        return model.predict_on_batch(x)
    padded = np.resize(x, (size, *x.shape[1:]))  # JAX compiles for each shape.
    return model.predict_on_batch(padded)[: len(x)]
