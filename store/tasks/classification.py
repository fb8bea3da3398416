"""Classification: each sample has one class."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cueline.store.records import Samples
from cueline.store.tasks.base import Shape, TaskType, ToIndices


class Classify(TaskType):
    name = "classify"
    metric = "accuracy"
    label_format = "class"
    label_dtype = np.int64
    max_classes = 1_000
    output_rank = 1
    needs_images = False
    one_label_per_sample = True

    def label_shape(self, sample: Shape) -> Shape:
        return ()

    def distinct_labels(self, y: np.ndarray, void: int | None) -> np.ndarray:
        return np.unique(y)

    def encode(
        self, samples: Samples, to_indices: ToIndices, classes: int, void: int | None
    ) -> Samples:
        assert samples.y is not None
        values, positions = np.unique(samples.y, return_inverse=True)
        return replace(samples, y=to_indices(values)[positions], omits=None)

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def answers(self, outputs: Mapping[str, np.ndarray], names: list[str]) -> list[dict[str, Any]]:
        return [
            {"label": label.item(), "probabilities": dict(zip(names, row, strict=True))}
            for label, row in zip(outputs["label"], outputs["probabilities"], strict=True)
        ]
