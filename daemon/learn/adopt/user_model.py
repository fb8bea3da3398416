"""A user's own Keras model: its task, its input shape and its pixel range."""

from pathlib import Path

import numpy as np
from scipy.special import log_softmax

from cueline.daemon.learn.adopt.load import cause, load
from cueline.daemon.learn.training.loop import infer
from cueline.daemon.settings import PIXEL_RANGES
from cueline.store.errors import CuelineError
from cueline.store.tasks import TASK_TYPES

_SMOOTHING = 0.05


class UserModel:
    def __init__(self, path: Path) -> None:
        self.name = path.name
        self.model = load(path)
        self._takes, gives = self.model.inputs[0].shape[1:], self.model.outputs[0].shape[1:]
        tasks = [task for task in TASK_TYPES.values() if task.output_rank == len(gives)]
        if len(self._takes) not in (1, 2, 3) or not tasks:
            raise CuelineError(
                f"{self.name} takes {list(self._takes)} and gives {list(gives)}. cueline needs "
                "a vector or an image in, and class scores out, for the whole or for each pixel."
            )
        self.task = tasks[0].name
        self.classes = max(gives[-1], 2)
        """A model with a single output is binary, and scores the second class."""

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The shape of a sample, or None if the model takes any size."""
        if None in self._takes:
            return None
        return (*self._takes, 1) if len(self._takes) == 2 else self._takes

    def input_shape(self, sample: tuple[int, ...]) -> tuple[int, ...]:
        """The shape in which the model takes such a sample: as it is, flat, or with no channels."""
        for shape in (sample, sample[:-1] if sample[-1] == 1 else (), (int(np.prod(sample)),)):
            if len(shape) == len(self._takes) and all(
                wanted in (None, size) for wanted, size in zip(self._takes, shape, strict=True)
            ):
                return shape
        raise CuelineError(
            f"{self.name} takes samples of shape {list(self._takes)}, but these are {list(sample)}."
        )

    def outputs(self, x: np.ndarray, pixels: str = "0:255") -> np.ndarray:
        scale, offset = PIXEL_RANGES[pixels]
        shaped = x.reshape(len(x), *self.input_shape(x.shape[1:])).astype(np.float32)
        try:
            return infer(self.model, shaped * scale + offset).astype(np.float32)
        except Exception as error:  # Each backend raises types of its own.
            raise CuelineError(
                f"Keras cannot run {self.name} on samples of shape {list(shaped.shape[1:])} "
                f"({cause(error)}). Check that model.predict works on them."
            ) from None


def likeliest_pixels(logits: dict[str, np.ndarray], y: np.ndarray) -> str:
    """The range that the model was trained on, from its logits for labelled images in each.

    Pixels stay as they are unless another range is clearly right. Too large a range may leave the
    labels right, but it makes the model overconfident, which a label-smoothed loss shows.
    """
    marked = y < next(iter(logits.values())).shape[-1]
    y, losses, accuracies = y[marked].astype(int), {}, {}
    for pixels, values in logits.items():
        logs = log_softmax(values[marked], axis=1)
        losses[pixels] = -logs[np.arange(len(y)), y].mean() - _SMOOTHING * logs.mean()
        accuracies[pixels] = (logs.argmax(1) == y).mean()
    best, guessing = min(losses, key=losses.__getitem__), np.bincount(y).max() / len(y)
    accurate = accuracies[best] > max(guessing + (1 - guessing) / 3, accuracies["0:255"] - 0.02)
    return best if accurate and losses[best] < losses["0:255"] / 2 else "0:255"
