"""Object detection: a sample's labels and its answers are boxes, each with a class.

Both are arrays of MAX_BOXES rows: x1, y1, x2, y2, class index and score. Corners are shares of the
image's width and height, so they hold at any size. A row with score 0 is padding.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cueline.store.records import Samples
from cueline.store.tasks.base import Shape, TaskType, ToIndices
from cueline.store.tasks.segmentation import VOID, nothing_omitted

MAX_BOXES = 300
CORNERS, CLASS, SCORE = slice(4), 4, 5
MARKED, IGNORED = 1.0, -1.0
"""The scores of labels. Within an ignored box, nothing of its class is trained on or scored."""
MIN_SCORE, LIKELY, CONFIDENT = 0.05, 0.3, 0.5
"""The scores from which a box is answered, is drawn, and counts for precision and recall."""
Annotation = tuple[Sequence[float], str, float]
"""A box as a file gives it: its corners, its class's name, and MARKED or IGNORED."""


class Detect(TaskType):
    name = "detect"
    metric = "AP50"
    label_format = "boxes"
    label_dtype = np.float32
    min_classes, max_classes = 1, VOID
    output_rank = None
    needs_images = True
    one_label_per_sample = False
    image_side = 512
    default_backbone = "resnet18"
    gives_probabilities = False

    def label_shape(self, sample: Shape) -> Shape:
        return (MAX_BOXES,)

    def output_shape(self, sample: Shape, classes: int) -> Shape:
        return MAX_BOXES, SCORE + 1

    def named_shapes(self, sample: Shape, classes: int) -> dict[str, Shape]:
        return {"scores": (MAX_BOXES,), "boxes": (MAX_BOXES, 4)}

    def predicted(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[..., CLASS].astype(np.intp)

    def named(self, outputs: np.ndarray, size: np.ndarray | None) -> dict[str, np.ndarray]:
        assert size is not None
        return {"scores": outputs[..., SCORE].copy(), "boxes": in_pixels(outputs, size)}

    def given_labels(self, y: np.ndarray) -> np.ndarray:
        return y["label"]

    def distinct_labels(self, y: np.ndarray, void: int | None) -> np.ndarray:
        return np.unique(y["label"][y["score"] != 0])

    def present(self, y: np.ndarray) -> np.ndarray:
        return np.unique(y[..., CLASS][y[..., SCORE] > 0]).astype(int)

    def encode(
        self, samples: Samples, to_indices: ToIndices, classes: int, void: int | None
    ) -> Samples:
        assert samples.y is not None
        given, y = samples.y, np.zeros((len(samples), MAX_BOXES, SCORE + 1), np.float32)
        y[..., CORNERS], y[..., SCORE], used = given["corners"], given["score"], given["score"] != 0
        names, positions = np.unique(given["label"][used], return_inverse=True)
        y[..., CLASS][used] = to_indices(names)[positions]
        omits = nothing_omitted(len(samples))
        omits[:, classes:] = True  # These boxes cannot show classes that are taught later.
        return replace(samples, y=y, omits=omits)

    def for_teaching(self, samples: Samples) -> Samples:
        """A class without a box in the whole file counts as omitted, rather than as absent."""
        assert samples.y is not None and samples.omits is not None
        absent = np.isin(np.arange(VOID + 1), self.present(samples.y), invert=True)
        # Frames without any box can only mean that nothing is in view.
        return samples if absent.all() else replace(samples, omits=samples.omits | absent)

    def strata(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y), np.int64)

    def answers(self, outputs: Mapping[str, np.ndarray], names: list[str]) -> list[dict[str, Any]]:
        frames = zip(outputs["label"], outputs["scores"], outputs["boxes"], strict=True)
        return [
            {"label": labels[found].tolist(), "scores": scores[found], "boxes": boxes[found]}
            for labels, scores, boxes in frames
            for found in [scores > 0]
        ]


def annotations(frames: Sequence[Sequence[Annotation]]) -> np.ndarray:
    """The labels of these frames, as `Detect.encode` takes them."""
    longest = max((len(name) for boxes in frames for _, name, _ in boxes), default=1)
    fields = [("corners", np.float32, 4), ("label", f"U{longest}"), ("score", np.float32)]
    y = np.zeros((len(frames), MAX_BOXES), fields)
    for row, boxes in zip(y, frames, strict=True):
        row[: len(boxes)] = list(boxes)
    return y


def in_pixels(boxes: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The corners of each frame's boxes. `size` has each frame's height and width."""
    return boxes[..., CORNERS] * np.tile(size[:, None, ::-1], 2).astype(np.float32)
