"""Scoring a version on a labelled file, with no daemon."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cueline.daemon.measure.continual import mean
from cueline.daemon.measure.scores import Ranking, Tally
from cueline.daemon.ops.data.predict import predictions
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.metrics import plain
from cueline.daemon.ops.reports.probe_scores import count, new_tally
from cueline.daemon.progress import Progress, silent
from cueline.daemon.stream import files, labels
from cueline.daemon.stream.read.errors import naming
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec
from cueline.store.records import Samples


def evaluate(
    project: Project,
    file: Path,
    version: int | None = None,
    cue_only: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """The version's score, beside that of the frozen version 1."""
    version = project.version(version)
    spec = _widest(project, version)
    with naming(file.absolute().name):
        samples = files.read_labelled(file, spec, project.settings.data)
        assert samples.y is not None
        # As further classes, which the model never predicts, they count as wrong.
        unknown = labels.unknown_classes(samples.y, spec)
        spec = replace(spec, classes=(*spec.classes, *unknown))
        labels.require_class_count(spec.classes, spec.task)
        counts = [{"class": name, "samples": _count_with(name, samples.y)} for name in unknown]
        samples = labels.encode(samples, spec)
    tally, frozen, ranking, cued = new_tally(spec), new_tally(spec), Ranking(len(spec.classes)), []
    for some, prediction in predictions(project, samples, version, cue_only, progress):
        count(tally, some, prediction.probabilities, spec)
        cued.append(prediction.domain)
        if spec.task == "segment" and some.y is not None:
            ranking.add(some.y, prediction.probabilities)
    for some, prediction in predictions(project, samples, 1, cue_only, progress):
        count(frozen, some, prediction.probabilities, spec)
    if not tally.domains:
        raise BadInputError(f"{file.name}: every pixel is void, so there is nothing to score.")
    report = {
        "version": version,
        "routing": "cue" if cue_only or samples.context is None else "context",
        "samples": len(samples),
        "metric": spec.metric,
        **_scores(tally, frozen),
        "domains": _by_domain(project, samples, tally, frozen),
        "unknown_classes": counts,
    }
    if cue_only and samples.context is not None:
        errors = np.abs(project.axis.offset(np.concatenate(cued), samples.context))
        report["cue_error"] = float(errors.mean())
    return report | (_by_class(spec, tally, ranking) if spec.task == "segment" else {})


def _count_with(label: int | str, y: np.ndarray) -> int:
    return int((y == label).reshape(len(y), -1).any(1).sum())


def _widest(project: Project, version: int) -> Spec:
    """An older version can be scored on classes that were taught since."""
    own, live = project.store.versions.manifest(version).spec, project.spec
    return live if live.classes[: len(own.classes)] == own.classes else own


def _scores(tally: Tally, frozen: Tally, domain: float | None = None) -> dict[str, float]:
    return {
        "score": tally.score(domain),
        "frozen": frozen.score(domain),
        "accuracy": tally.accuracy(domain),
    }


def _by_domain(project: Project, samples: Samples, tally: Tally, frozen: Tally) -> list[dict]:
    if samples.context is None:
        return []
    homes = project.axis.domain(samples.context)
    return [
        {
            "domain": domain,
            "samples": int((homes == domain).sum()),
            **_scores(tally, frozen, domain),
        }
        for domain in tally.domains
    ]


def _by_class(spec: Spec, tally: Tally, ranking: Ranking) -> dict[str, Any]:
    precisions = ranking.average_precision()
    return {
        "average_precision": float(mean(precisions)),
        "classes": [
            {"class": name, **plain(iou=iou, average_precision=precision)}
            for name, iou, precision in zip(spec.classes, tally.iou(), precisions, strict=True)
        ],
    }
