"""Predicting and scoring from files, with no daemon."""

from pathlib import Path
from typing import Any

import numpy as np

from cueline.daemon.ops import answers
from cueline.daemon.ops.drafts import accuracy_by_domain
from cueline.daemon.ops.project import Project
from cueline.daemon.progress import Progress, silent
from cueline.daemon.serve.router import Prediction, Router
from cueline.daemon.serve.runtime import Runtime
from cueline.daemon.stream import files
from cueline.daemon.stream.validate import class_indices
from cueline.store.records import Samples

_STRIDE_VALUES = 2**23


def predict_file(
    project: Project,
    file: Path,
    output: Path,
    version: int | None = None,
    cue_only: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    answers.check_output(output, file)
    reading = files.read_named(file, project.spec, project.settings.data, cue_only)
    samples = reading.samples
    version = _chosen(project, version)
    prediction = _predict(project, samples, version, cue_only, progress)
    columns = vars(prediction) | {"version": np.full(len(samples), version)}
    answers.write(output, columns, reading, project.spec)
    return {"version": version, "samples": len(samples), "output": str(output)}


def evaluate(
    project: Project,
    file: Path,
    version: int | None = None,
    cue_only: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Accuracy on a labelled file, beside that of the frozen version 1."""
    samples = files.read_labelled(file, project.spec, project.settings.data)
    assert samples.y is not None
    truth = np.array(project.spec.classes)[class_indices(samples.y, project.spec)]
    version = _chosen(project, version)
    prediction = _predict(project, samples, version, cue_only, progress)
    correct = prediction.label == truth
    frozen = _predict(project, samples, 1, cue_only, progress).label == truth
    domains = []
    if samples.context is not None:
        homes = project.axis.domain(samples.context)
        before = accuracy_by_domain(frozen, homes)
        domains = [
            {
                "domain": d,
                "samples": int((homes == d).sum()),
                "accuracy": score,
                "frozen": before[d],
            }
            for d, score in accuracy_by_domain(correct, homes).items()
        ]
    by_cue = cue_only or samples.context is None
    report = {
        "version": version,
        "routing": "cue" if by_cue else "context",
        "samples": len(samples),
        "accuracy": float(correct.mean()),
        "frozen": float(frozen.mean()),
        "domains": domains,
    }
    if cue_only and samples.context is not None:
        errors = np.abs(project.axis.offset(prediction.domain, samples.context))
        report["cue_error"] = float(errors.mean())
    return report


def _chosen(project: Project, version: int | None) -> int:
    return project.store.versions.live().version if version is None else version


def _predict(
    project: Project, samples: Samples, version: int, cue_only: bool, progress: Progress
) -> Prediction:
    runtime = Runtime(project.store.blobs, project.settings.serve.cache, threads=0)
    router = Router(version, project.store.versions.manifest(version), runtime)
    parts, stride = [], max(1, _STRIDE_VALUES // samples.x[0].size)
    for start in range(0, len(samples), stride):
        progress(f"Predicting with version {version}", start, len(samples))
        some = samples[start : start + stride]
        parts.append(router.predict(some.x, None if cue_only else some.context))
    return Prediction.join(*parts)
