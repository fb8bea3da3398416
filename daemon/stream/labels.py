"""From labels as files spell them to indices into a version's classes."""

import re
from dataclasses import replace

import numpy as np

from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import VOID, Spec
from cueline.store.records import Samples

Classes = tuple[int | str, ...]
_MAX_CLASSES = {"classify": 1_000, "segment": VOID}


def usual_void(masks: np.ndarray) -> int | None:
    """255 by convention, except in black-and-white masks, where it is the second class."""
    values = _values(masks)
    return None if set(values[values >= 0].tolist()) == {0, VOID} else VOID


def classes_in(y: np.ndarray, void: int | None = None) -> Classes:
    values = _values(y)
    return tuple((values[~_is_void(values, void)] if y.ndim > 1 else values).tolist())


def require_class_count(classes: Classes, task: str) -> None:
    if not 2 <= len(classes) <= _MAX_CLASSES[task]:
        raise BadInputError(
            f"y has {len(classes):,} different labels; "
            f"a model needs from 2 to {_MAX_CLASSES[task]:,} classes."
        )


def unknown_classes(y: np.ndarray, spec: Spec) -> Classes:
    known = _spellings(spec.classes)
    return tuple(label for label in classes_in(y, spec.void) if _index(label, known) is None)


def with_classes_of(y: np.ndarray, spec: Spec) -> Spec:
    """New classes go last, so that every stored index keeps its meaning."""
    new = list(unknown_classes(y, spec))
    if isinstance(spec.classes[0], str):
        new = list({_folded(label): str(label).strip() for label in new}.values())
    elif new and isinstance(new[0], str):
        raise BadInputError(f"y holds the text {new[0]!r}, but this model's classes are numbers.")
    require_class_count((*spec.classes, *new), spec.task)
    return replace(spec, classes=(*spec.classes, *new))


def encode(samples: Samples, spec: Spec) -> Samples:
    """`y` as class indices; for masks, with void as VOID and `omits` as a flag for each index."""
    y = samples.y
    assert y is not None
    values = _values(y)
    if spec.task != "segment":
        return replace(samples, y=_indices(values, spec)[np.searchsorted(values, y)], omits=None)
    table, marked = np.full(len(values), VOID, np.uint8), ~_is_void(values, spec.void)
    table[marked] = _indices(values[marked], spec)
    masks = np.stack([table[np.searchsorted(values, mask)] for mask in y])
    return replace(samples, y=masks, omits=_omitted(samples, spec))


def omitting_absent(samples: Samples) -> Samples:
    """Take it that nobody marked the classes which none of these encoded masks shows."""
    assert samples.y is not None
    if samples.omits is None:
        return samples
    absent = np.isin(np.arange(VOID + 1), _values(samples.y), invert=True)
    # Masks of nothing but background can only mean that nothing else is in view.
    return samples if absent[1:VOID].all() else replace(samples, omits=samples.omits | absent)


def nothing_omitted(count: int) -> np.ndarray:
    return np.zeros((count, VOID + 1), bool)


def _omitted(samples: Samples, spec: Spec) -> np.ndarray:
    omits = nothing_omitted(len(samples))
    omits[:, len(spec.classes) :] = True  # Classes that are taught later.
    for row, text in enumerate(() if samples.omits is None else samples.omits):
        if names := re.findall(r"[^\s,;]+", text):
            omits[row, _indices(np.array(names), spec)] = True
    return omits


def _indices(labels: np.ndarray, spec: Spec) -> np.ndarray:
    known = _spellings(spec.classes)
    found = [_index(label, known) for label in labels.tolist()]
    if None in found:
        raise BadInputError(
            f"y holds the label {str(labels[found.index(None)])!r}, but the model's are "
            f"{', '.join(map(str, spec.classes))[:500]}."
        )
    return np.array(found, np.int64)


def _spellings(classes: Classes) -> dict[str, int]:
    """Each class by its exact name, and else whatever its letter case."""
    exact = {str(name): index for index, name in enumerate(classes)}
    return {_folded(name): index for name, index in exact.items()} | exact


def _index(label: int | str, known: dict[str, int]) -> int | None:
    return known.get(str(label), known.get(_folded(label)))


def _folded(label: int | str) -> str:
    return str(label).strip().casefold()


def _values(y: np.ndarray) -> np.ndarray:
    # Mask by mask, as sorting all pixels at once would take many times their memory.
    return np.unique(np.concatenate([np.unique(mask) for mask in y]) if y.ndim > 1 else y)


def _is_void(values: np.ndarray, void: int | None) -> np.ndarray:
    return (values < 0) | (values.astype(np.int64) == void)
