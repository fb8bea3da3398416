"""Storing the labels that people give, each with the stored sample that it belongs to."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from cueline.daemon.settings import DataSettings
from cueline.daemon.stream import files, labels
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.ingest import ingest, stored_ids
from cueline.daemon.stream.read import by_id, typos
from cueline.daemon.stream.read.errors import naming
from cueline.daemon.stream.read.options import ReadOptions
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Manifest, Spec
from cueline.store.records import Receipt, Samples, State
from cueline.store.store import Store
from cueline.store.text import storable

_ROUNDING = 0.01


def take_labels(store: Store, path: Path, data: DataSettings, by: str) -> Receipt:
    """Store all of a file's labels, or none."""
    frontier = store.versions.frontier(store.versions.live().version)
    spec, unseen = frontier.spec, 0
    with naming(name := path.absolute().name):
        samples, y = _read(store, path, spec, data)
        y = spelt(store, y, spec)
        with store.transaction(patient=True):
            if isinstance(samples, Samples):
                samples, unseen = _find_or_add(store, samples, frontier, storable(name))
            new = give(store, samples, y, by)
    classes = labels.with_classes_of(labels.typed(y, spec), spec).classes[len(spec.classes) :]
    return {"labels": len(y), "new": new, "unseen": unseen, "new_classes": list(classes)}


def give(store: Store, ids: np.ndarray, y: np.ndarray, by: str) -> int:
    """Store labels that are `spelt`, and return how many were new."""
    _refuse_conflicts(ids, y)
    with store.transaction():
        if new := store.labels.give(ids, y):
            store.events.add("labelled", f"{by} gave {new:,} label{'s' * (new != 1)}.")
    return new


def spelt(store: Store, y: np.ndarray, spec: Spec) -> np.ndarray:
    """The labels as they are stored: each class in the spelling that it first had."""
    if not spec.task_type.one_label_per_sample:
        labels.encode_for_teaching(Samples(y, y=y), spec)
        return y
    known = with_given_classes(store, spec)
    wider = labels.with_classes_of(y, known)
    new = map(str, wider.classes[len(known.classes) :])
    typos.refuse_mistyped_classes(new, list(map(str, known.classes)))
    return np.array(list(map(str, wider.classes)))[labels.encode(Samples(y, y=y), wider).y]


def with_given_classes(store: Store, spec: Spec, min_labels: int = 1) -> Spec:
    """The spec with the classes that so far occur only among the stored labels."""
    names = [name for name, count in store.labels.classes().items() if count >= min_labels]
    return labels.with_classes_of(labels.typed(np.array(names, str), spec), spec)


def implied_context(store: Store, frontier: Manifest) -> float:
    """The context for labelled samples that have none. Raise if more than one is possible."""
    ledger = store.ledger
    if ledger.streamed() and not ledger.stream_has_context():
        return ledger.streamed() - 1
    if len(frontier.domains) == 1 and not ledger.streamed():
        return min(frontier.domains)
    raise BadInputError("there is no context, so no telling which domain to train.")


def _read(
    store: Store, path: Path, spec: Spec, data: DataSettings
) -> tuple[np.ndarray | Samples, np.ndarray]:
    """The samples' ids, or else the samples, and their labels.

    Only ids that `ask` handed out count, since a table of ground truth may have ids of its own.
    """
    options = ReadOptions.of(spec, data)
    ids = by_id.read_ids(path, options)
    asked = np.zeros(1, bool) if ids is None else store.labels.were_asked(ids)
    if ids is not None and asked.all() and not _has_other_inputs(store, path, ids, spec, data):
        rows, y = by_id.read_labels(path, len(ids), options)
        return ids[rows], y
    try:
        samples = files.read_labelled(path, spec, data)
    except BadInputError as error:
        if ids is None or asked.all():
            raise
        cause = str(error).removeprefix(f"{path.absolute().name}: ")
        raise BadInputError(
            f"id {ids[~asked][0] or 'number ' + str(asked.argmin() + 1)} does not come from "
            f"`cueline ask` in this project. Nor does the file hold whole samples: {cause}"
        ) from None
    assert samples.y is not None
    return replace(samples, y=None, omits=None), samples.y


def _has_other_inputs(
    store: Store, path: Path, ids: np.ndarray, spec: Spec, data: DataSettings
) -> bool:
    """A spreadsheet may have rounded them, and someone may have edited a few."""
    with suppress(BadInputError):  # The file need not have inputs at all.
        x = files.read_unlabelled(path, spec, data.model_copy(update={"context": "none"})).x
        if len(x) == len(ids) and store.retention.unexpired(ids).all():
            same = np.isclose(x, store.ledger.load(ids).x, rtol=_ROUNDING, atol=_ROUNDING)
            return bool(same.reshape(len(x), -1).all(1).mean() < 0.5)
    return False


def _find_or_add(
    store: Store, samples: Samples, frontier: Manifest, origin: str
) -> tuple[np.ndarray, int]:
    ids = stored_ids(store, samples, State.QUEUED)
    if (unseen := (ids == 0) | ~store.retention.unexpired(ids)).any():
        new = samples[unseen]
        if new.context is None:
            new = replace(new, context=np.full(len(new), float(implied_context(store, frontier))))
        ingest(store, new, Axis.of(frontier.spec), State.TAUGHT, origin)
        ids[unseen] = stored_ids(store, new, State.TAUGHT)
    return ids, int(unseen.sum())


def _refuse_conflicts(ids: np.ndarray, y: np.ndarray) -> None:
    _, first, same = np.unique(ids, return_index=True, return_inverse=True)
    if (differs := (y != y[first[same]]).reshape(len(y), -1).any(1)).any():
        raise BadInputError(f"id {ids[differs][0]} has two different labels. Keep one.")
