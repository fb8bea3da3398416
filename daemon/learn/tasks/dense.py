"""What the tasks that label places within an image have in common."""

import keras
import numpy as np
from keras import layers, ops

from cueline.daemon.learn.tasks.base import Task
from cueline.store.tasks.base import Shape

_PATCH = 3
_PATCHES_ACROSS = 7


class DenseTask(Task):
    strata = 1
    lr_scale = 0.4
    backbone_rate = 1.5e-3
    # A label fits its own image however far the stream has drifted, so it never misleads.
    labels_outlast_drift = True
    min_source_weight = 2.0

    def stratum(self, labels: np.ndarray) -> np.ndarray:
        return np.zeros(len(labels), np.int64)

    def batch(self, usual: int) -> int:
        return 8  # Each image holds many labels.

    def embeddings(self, features: keras.KerasTensor) -> keras.KerasTensor:
        """Patches on a grid, so that dense layers on them are a strided convolution."""
        sizes, strides = zip(*map(_grid, features.shape[1:3]), strict=True)
        patches = ops.image.extract_patches(features, sizes, strides)
        return layers.Reshape((-1, patches.shape[-1]))(patches)

    def embedding_labels(self, labels: np.ndarray, feature_shape: Shape) -> np.ndarray:
        rows, columns = map(_centres, feature_shape[:2], labels.shape[1:], strict=True)
        return labels[:, rows[:, None], columns].reshape(len(labels), len(rows) * len(columns))


def _grid(side: int) -> tuple[int, int]:
    """The size and stride of patches along one side of the features."""
    size = min(_PATCH, side)
    return size, max(2, (side - size) // (_PATCHES_ACROSS - 1))


def _centres(side: int, pixels: int) -> np.ndarray:
    size, stride = _grid(side)
    return ((np.arange(0, side - size + 1, stride) + size / 2) * pixels / side).astype(int)
