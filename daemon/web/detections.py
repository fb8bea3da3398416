"""A detector's boxes on the latest frames: version 1's beside the live version's."""

from collections import Counter
from contextlib import suppress

import numpy as np

from cueline.daemon.measure.similarity import evenly
from cueline.daemon.ops.data.predict import predictions
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.queries import Report
from cueline.daemon.progress import silent
from cueline.daemon.stream.recent import recent_samples, replayed_ids
from cueline.daemon.web import pictures
from cueline.store.errors import DamagedError, NotFoundError
from cueline.store.tasks.detection import CLASS, LIKELY, SCORE

_FRAMES, _LATEST = 3, 30


def latest(project: Project) -> list[Report]:
    """A row for each frame. Before any has come, the frames are the source's."""
    store = project.store
    if project.spec.task_type.label_format == "boxes":
        with suppress(DamagedError, NotFoundError):
            domain = store.stream.current_domain()
            source = replayed_ids(store, store.versions.manifest(1).first.memory)
            ids = np.sort(source if domain is None else recent_samples(store, domain).id)[-_LATEST:]
            return _rows(project, project.version(None), ids[evenly(len(ids), _FRAMES)])
    return []


def _rows(project: Project, live: int, ids: np.ndarray) -> list[Report]:
    if not len(ids):
        return []
    samples, names = project.store.ledger.load(ids), project.spec.classes
    assert samples.context is not None
    rows: list[Report] = [{"context": each, "sides": []} for each in samples.context.tolist()]
    for version in (1, live):
        parts = predictions(project, samples, version, False, silent)
        outputs = np.concatenate([prediction.outputs for _, prediction in parts])
        for row, frame, found in zip(rows, samples.x, outputs, strict=True):
            boxes = found[found[:, SCORE] >= LIKELY]
            counts = Counter(names[int(index)] for index in boxes[:, CLASS])
            url = pictures.with_boxes(frame, boxes, names)
            row["sides"].append({"version": version, "url": url, "counts": counts.most_common()})
    return rows
