"""What the store, the readers, the scores and the server may ask of a task."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from cueline.store.records import Samples

Shape = tuple[int, ...]
ToIndices = Callable[[np.ndarray], np.ndarray]
"""Maps labels, as files spell them, to class indices. It raises for an unknown label."""


class TaskType(ABC):
    """In the methods, `y` has an entry for each sample, and only the task looks inside an entry."""

    name: str
    """The value of `--task`, which is stored as `Spec.task`."""
    metric: str
    """The name of the score, which selects a scorer from `measure.scores.SCORERS`."""
    label_format: Literal["class", "mask", "boxes"]
    """How files give labels, which selects the label readers in `stream/read`."""
    label_dtype: type[np.number]
    """The type in which labels are stored."""
    min_classes = 2
    max_classes: int
    output_rank: int | None
    """The number of axes of a model's output for one sample. It identifies an adopted model, and
    is None for a task whose models cannot be adopted."""
    needs_images: bool
    one_label_per_sample: bool
    image_side = 128
    """The default of `data.image_side`."""
    default_backbone = "none"
    gives_probabilities = True
    """Whether a model's outputs are class probabilities. Only those can be averaged."""

    @abstractmethod
    def label_shape(self, sample: Shape) -> Shape:
        """The shape of the predicted labels for one sample of this shape."""

    def output_shape(self, sample: Shape, classes: int) -> Shape:
        """The shape of a model's output for one sample of this shape."""
        return (*self.label_shape(sample), classes)

    def predicted(self, outputs: np.ndarray) -> np.ndarray:
        """The class indices in a model's outputs."""
        return outputs.argmax(-1)

    def named(self, outputs: np.ndarray, size: np.ndarray | None) -> dict[str, np.ndarray]:
        """A model's outputs as the arrays that callers get. `size` is `Samples.size`."""
        return {"probabilities": outputs}

    def named_shapes(self, sample: Shape, classes: int) -> dict[str, Shape]:
        """The shapes of those arrays for one sample."""
        return {"probabilities": self.output_shape(sample, classes)}

    def window_cost(self, sample: Shape, classes: int) -> int:
        """The memory that one sample takes in a window, counted in input values."""
        return math.prod(sample)

    def default_void(self, y: np.ndarray | None) -> int | None:
        """The value that means "unlabelled" if the user names none, given any source labels."""
        return None

    def given_labels(self, y: np.ndarray) -> np.ndarray:
        """Each sample's labels as the file spells them, without where they lie."""
        return y

    def present(self, y: np.ndarray) -> np.ndarray:
        """The class indices that occur in encoded labels."""
        return np.unique(y)

    @abstractmethod
    def distinct_labels(self, y: np.ndarray, void: int | None) -> np.ndarray:
        """The sorted labels that occur in `y`, as the file spells them."""

    @abstractmethod
    def encode(
        self, samples: Samples, to_indices: ToIndices, classes: int, void: int | None
    ) -> Samples:
        """The samples as they are stored, with class indices for labels."""

    def for_teaching(self, samples: Samples) -> Samples:
        """Adjust the encoded samples of a file that `teach` was given."""
        return samples

    def why_unteachable(self, y: np.ndarray, void: int | None) -> str | None:
        """The error message, if these encoded labels can teach nothing."""
        return None

    @abstractmethod
    def strata(self, y: np.ndarray) -> np.ndarray:
        """The group of each sample for stratified sampling, given encoded labels."""

    @abstractmethod
    def answers(self, outputs: Mapping[str, np.ndarray], names: list[str]) -> list[dict[str, Any]]:
        """A JSON object for each sample, from a prediction's named arrays and the class names."""
