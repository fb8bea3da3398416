"""Arrays as a model's inputs. A detector takes frames of any size, and answers in their pixels."""

import numpy as np

from cueline.daemon.stream import validate
from cueline.store.layout import Layout
from cueline.store.records import Samples
from cueline.store.tasks import TaskType


def samples(x: np.ndarray, shape: tuple[int, ...], layout: Layout, task: TaskType) -> Samples:
    if task.label_format != "boxes":
        return Samples(validate.inputs(x, shape, layout))
    channels = shape[-1]
    if x.ndim < 3 or (x.shape[3:] or (1,)) != (channels,):
        raise validate.BadInputError(
            f"x has shape {list(x.shape)}, but the model takes [n, height, width, {channels}]."
        )
    x = validate.inputs(x, own := (*x.shape[1:3], channels))
    return Samples(x if own == shape else _resized(x, shape), size=np.tile(own[:2], (len(x), 1)))


def _resized(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    from cueline.daemon.stream.read.imagery import images  # The readers are slow to import.

    return np.stack([images.stretched(images.as_image(frame), shape) for frame in x])
