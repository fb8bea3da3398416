"""A domain's labels, and how a model does on them."""

from collections.abc import Collection

import numpy as np

from cueline.daemon.measure.boxes import frame_scores
from cueline.daemon.ops.reports.probe_scores import batch_slices
from cueline.daemon.serve.router import Router
from cueline.daemon.stream import labels
from cueline.daemon.stream.plan import window_size
from cueline.store.manifest import Domain, Spec
from cueline.store.records import Labelled, Samples
from cueline.store.store import Store

_MIN_LIMIT = 200


def usable_labels(store: Store, spec: Spec, domains: Collection[float]) -> Labelled:
    """The newest labels whose inputs are still stored."""
    found = store.labels.get(domains, max(window_size(spec, None), _MIN_LIMIT))
    return found[store.retention.unexpired(found.id)]


def scores(router: Router, domain: Domain, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """How right the domain's own model is on each sample, from 0 to 1."""
    spec, parts = router.spec, batch_slices(Samples(x), router.spec)
    answers = (router.run(x[p], router.trunk(x[p]), domain.model_key, slice(None)) for p in parts)
    if spec.task_type.label_format == "boxes":
        truth = labels.encode(Samples(x, y=y), labels.with_classes_of(y, spec)).y
        assert truth is not None
        return frame_scores(np.concatenate(list(answers)), truth)
    predicted = np.concatenate([each.argmax(-1) for each in answers])
    if spec.task_type.one_label_per_sample:
        return 1.0 * (predicted == labels.indices_or_unknown(y, spec))
    marked = (y >= 0) & (y != spec.void)
    right = (router.classes[predicted] == y) & marked
    return right.sum((1, 2)) / marked.sum((1, 2)).clip(1)
