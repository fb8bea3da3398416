"""From labels as files spell them to indices into a version's classes."""

from dataclasses import replace
from functools import partial

import numpy as np

from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec
from cueline.store.records import Samples
from cueline.store.tasks import TaskType

Classes = tuple[int | str, ...]


def require_class_count(classes: Classes, task: TaskType) -> None:
    if not classes:
        raise BadInputError("it holds no box or labelled pixel to learn from.")
    if not task.min_classes <= len(classes) <= task.max_classes:
        raise BadInputError(
            f"y has {len(classes):,} different labels; "
            f"a model needs from {task.min_classes} to {task.max_classes:,} classes."
        )


def unknown_classes(y: np.ndarray, spec: Spec) -> Classes:
    labels = spec.task_type.distinct_labels(y, spec.void)
    return tuple(labels[_look_up(labels, spec.classes) < 0].tolist())


def with_classes_of(y: np.ndarray, spec: Spec) -> Spec:
    """The spec with any new classes of `y`. They go last, so stored indices keep their meaning."""
    new = list(unknown_classes(y, spec))
    if isinstance(spec.classes[0], str):
        new = list({_folded(label): str(label).strip() for label in new}.values())
    elif new and isinstance(new[0], str):
        raise BadInputError(f"y holds the text {new[0]!r}, but this model's classes are numbers.")
    require_class_count((*spec.classes, *new), spec.task_type)
    return replace(spec, classes=(*spec.classes, *new))


def encode(samples: Samples, spec: Spec) -> Samples:
    """The samples as they are stored, with class indices for labels."""
    to_indices = partial(_indices, spec=spec)
    return spec.task_type.encode(samples, to_indices, len(spec.classes), spec.void)


def encode_for_teaching(samples: Samples, spec: Spec) -> tuple[Samples, Spec]:
    """The samples with class indices, and the spec with any new classes."""
    assert samples.y is not None
    spec = with_classes_of(samples.y, spec)
    samples = spec.task_type.for_teaching(encode(samples, spec))
    assert samples.y is not None
    if problem := spec.task_type.why_unteachable(samples.y, spec.void):
        raise BadInputError(problem)
    return samples, spec


def typed(y: np.ndarray, spec: Spec) -> np.ndarray:
    """Stored labels are text, also where the classes are numbers."""
    return y if isinstance(spec.classes[0], str) else y.astype(np.int64)


def indices_or_unknown(y: np.ndarray, spec: Spec) -> np.ndarray:
    """The class index of each sample's one label, or -1 if the spec lacks that class."""
    return _look_up(y, spec.classes)


def _indices(labels: np.ndarray, spec: Spec) -> np.ndarray:
    indices = _look_up(labels, spec.classes)
    if (indices < 0).any():
        raise BadInputError(
            f"it holds the label {str(labels[indices < 0][0])!r}, but the model's are "
            f"{', '.join(map(str, spec.classes))[:500]}."
        )
    return indices


def _look_up(labels: np.ndarray, classes: Classes) -> np.ndarray:
    """Each label's class index, by its exact name or else in any letter case; -1 if it has none."""
    exact = {str(name): index for index, name in enumerate(classes)}
    known = {_folded(name): index for name, index in exact.items()} | exact
    found = [known.get(str(label), known.get(_folded(label), -1)) for label in labels.tolist()]
    return np.array(found, np.int64)


def _folded(label: int | str) -> str:
    return str(label).strip().casefold()
