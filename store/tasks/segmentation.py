"""Semantic segmentation: each pixel has one class, and a sample's labels are a mask."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cueline.store.records import Samples
from cueline.store.tasks.base import Shape, TaskType, ToIndices

VOID = 255
"""The value of an unlabelled pixel in a stored mask."""


class Segment(TaskType):
    name = "segment"
    metric = "mIoU"
    label_format = "mask"
    label_dtype = np.uint8
    max_classes = VOID
    output_rank = 3
    needs_images = True
    one_label_per_sample = False

    def label_shape(self, sample: Shape) -> Shape:
        return sample[:2]

    def window_cost(self, sample: Shape, classes: int) -> int:
        """The float32 probabilities of every pixel outweigh the uint8 image."""
        return math.prod(sample) + 4 * math.prod(self.output_shape(sample, classes))

    def default_void(self, y: np.ndarray | None) -> int | None:
        """255 by convention, except in black-and-white masks, where 255 is the second class."""
        black_and_white = y is not None and self.distinct_labels(y, None).tolist() == [0, VOID]
        return None if black_and_white else VOID

    def distinct_labels(self, y: np.ndarray, void: int | None) -> np.ndarray:
        values = _values(y)
        return values[_is_labelled(values, void)]

    def encode(
        self, samples: Samples, to_indices: ToIndices, classes: int, void: int | None
    ) -> Samples:
        """Unlabelled pixels become VOID, and `omits` becomes a flag for each class index."""
        assert samples.y is not None
        values = _values(samples.y)
        table, labelled = np.full(len(values), VOID, self.label_dtype), _is_labelled(values, void)
        table[labelled] = to_indices(values[labelled])
        masks = np.stack([table[np.searchsorted(values, mask)] for mask in samples.y])
        omits = nothing_omitted(len(samples))
        omits[:, classes:] = True  # These masks cannot show classes that are taught later.
        for row, text in enumerate(() if samples.omits is None else samples.omits):
            if names := re.findall(r"[^\s,;]+", text):
                omits[row, to_indices(np.array(names))] = True
        return replace(samples, y=masks, omits=omits)

    def for_teaching(self, samples: Samples) -> Samples:
        """A class that none of the masks shows counts as omitted, rather than as absent."""
        assert samples.y is not None and samples.omits is not None
        absent = np.isin(np.arange(VOID + 1), _values(samples.y), invert=True)
        # Masks of nothing but background can only mean that nothing else is in view.
        return samples if absent[1:VOID].all() else replace(samples, omits=samples.omits | absent)

    def why_unteachable(self, y: np.ndarray, void: int | None) -> str | None:
        if np.max(y) != VOID or not np.isin(y, (0, VOID)).all():
            return None
        return (
            f"the masks hold only background and void, which here is {void}. "
            "Draw a class with its own value, and a new one with an unused value."
        )

    def strata(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y), np.int64)

    def answers(self, outputs: Mapping[str, np.ndarray], names: list[str]) -> list[dict[str, Any]]:
        answers = []
        for mask, probabilities in zip(outputs["label"], outputs["probabilities"], strict=True):
            shares = np.bincount(probabilities.argmax(-1).ravel(), minlength=len(names)) / mask.size
            label = mask.tolist() if mask.dtype.kind == "U" else mask
            answers.append({"label": label, "shares": dict(zip(names, shares, strict=True))})
        return answers


def nothing_omitted(count: int) -> np.ndarray:
    """`Samples.omits` for `count` masks in which every class was marked."""
    return np.zeros((count, VOID + 1), bool)


def _values(masks: np.ndarray) -> np.ndarray:
    # Sorting all pixels at once would take many times their memory.
    return np.unique(np.concatenate([np.unique(mask) for mask in masks]))


def _is_labelled(values: np.ndarray, void: int | None) -> np.ndarray:
    return (values >= 0) & (values.astype(np.int64) != void)
