"""What every reader is given, and what it returns."""

import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from cueline.daemon.settings import DataSettings
from cueline.daemon.stream import frames, offsets, validate
from cueline.store.layout import ContextKind, Layout
from cueline.store.manifest import Spec
from cueline.store.records import Samples
from cueline.store.tasks import TaskType


@dataclass(frozen=True)
class ReadOptions:
    layout: Layout
    data: DataSettings
    period: float | None
    shape: tuple[int, ...] | None
    """A sample's shape; None while the source is being read and may decide it."""
    task: TaskType
    classes: tuple[int | str, ...] = ()
    predicting: bool = False
    """True when reading for a prediction, where a doubtful value is an error, not a warning."""
    finds_offsets: bool = False
    """True for the source of a default network. An adopted model takes raw units."""

    @classmethod
    def of(cls, spec: Spec, data: DataSettings, predicting: bool = False) -> Self:
        task = spec.task_type
        return cls(spec.layout, data, spec.period, spec.shape, task, spec.classes, predicting)

    @property
    def reads_masks(self) -> bool:
        """Whether some image files are labels rather than samples."""
        return self.task.label_format == "mask"

    @property
    def reads_boxes(self) -> bool:
        return self.task.label_format == "boxes"

    @property
    def ignores_context(self) -> bool:
        return fold(self.data.context or "") == "none"


@dataclass(frozen=True)
class Reading:
    samples: Samples
    context_kind: ContextKind | None = None
    files: list[str] | None = None
    """Each sample's image, within its folder."""
    rows: list[int] | None = None
    """Each sample's row in its table."""
    offsets: tuple[float, ...] = ()
    """What was subtracted from each input."""
    image_ids: list[int | str] | None = None
    """Each image's id, if a COCO file lists them all."""
    categories: tuple[tuple[str, int], ...] = ()
    """The names and ids that the files gave the classes of boxes."""


def model_inputs(x: np.ndarray, options: ReadOptions) -> tuple[Samples, tuple[float, ...]]:
    """`x` as the model takes it, and the offsets that were subtracted."""
    shape, layout = options.shape or validate.source_shape(x), options.layout
    inputs = frames.samples(x, shape, layout, options.task)
    searches = options.finds_offsets and len(shape) == 1
    if searches and (found := offsets.find(x.reshape(inputs.x.shape))):
        return Samples(validate.inputs(x, shape, replace(layout, offsets=found))), found
    return inputs, layout.offsets


@lru_cache(1024)
def fold(text: str) -> str:
    """The form in which names are compared: it ignores case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
