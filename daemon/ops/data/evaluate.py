"""Scoring a version on a labelled file, with no daemon."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cueline.daemon.measure.continual import mean
from cueline.daemon.measure.scores import Scorer, new_scorer
from cueline.daemon.ops.data.predict import predictions
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.metrics import plain
from cueline.daemon.ops.reports.probe_scores import count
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
    spec = _scoring_spec(project, version)
    with naming(file.absolute().name):
        samples = files.read_labelled(file, spec, project.settings.data)
        assert samples.y is not None
        # Unknown labels become classes that the model never predicts, so they count as wrong.
        unknown = labels.unknown_classes(samples.y, spec)
        spec = replace(spec, classes=(*spec.classes, *unknown))
        labels.require_class_count(spec.classes, spec.task_type)
        rows = spec.task_type.given_labels(samples.y).reshape(len(samples), -1)
        counts = [{"class": name, "samples": int((rows == name).any(1).sum())} for name in unknown]
        samples = labels.encode(samples, spec)
    scorer, frozen, routed = new_scorer(spec, detailed=True), new_scorer(spec), []
    for some, prediction in predictions(project, samples, version, cue_only, progress):
        count(scorer, some, prediction.outputs, spec)
        routed.append(prediction.domain)
    for some, prediction in predictions(project, samples, 1, cue_only, progress):
        count(frozen, some, prediction.outputs, spec)
    if not scorer.domains:
        raise BadInputError(
            f"{file.name}: nothing in it is labelled, so there is nothing to score."
        )
    report = {
        "version": version,
        "routing": "cue" if cue_only or samples.context is None else "context",
        "samples": len(samples),
        "metric": spec.metric,
        **_scores(scorer, frozen),
        "domains": _by_domain(project, samples, scorer, frozen),
        "unknown_classes": counts,
    }
    if cue_only and samples.context is not None:
        errors = np.abs(project.axis.offset(np.concatenate(routed), samples.context))
        report["cue_error"] = float(errors.mean())
    return report | _by_class(spec, scorer.by_class())


def _scoring_spec(project: Project, version: int) -> Spec:
    """The live spec if it only adds classes, so that an older version is scored on those too."""
    own, live = project.store.versions.manifest(version).spec, project.spec
    return live if live.classes[: len(own.classes)] == own.classes else own


def _scores(scorer: Scorer, frozen: Scorer, domain: float | None = None) -> dict[str, float]:
    further = scorer.measures(domain) | {
        f"frozen_{k}": v for k, v in frozen.measures(domain).items()
    }
    scores = {"score": scorer.score(domain), "frozen": frozen.score(domain)}
    return scores | (further or {"accuracy": scorer.accuracy(domain)})


def _by_domain(project: Project, samples: Samples, scorer: Scorer, frozen: Scorer) -> list[dict]:
    if samples.context is None:
        return []
    domains = project.axis.domain(samples.context)
    return [
        {
            "domain": domain,
            "samples": int((domains == domain).sum()),
            **_scores(scorer, frozen, domain),
        }
        for domain in scorer.domains
    ]


def _by_class(spec: Spec, measures: dict[str, np.ndarray]) -> dict[str, Any]:
    if not measures:
        return {}
    return {
        "average_precision": float(mean(measures["average_precision"])),
        "classes": [
            {"class": name, **plain(**{key: values[index] for key, values in measures.items()})}
            for index, name in enumerate(spec.classes)
        ],
    }
