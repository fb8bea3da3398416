"""Predicting from files, with no daemon."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cueline.daemon.ops.data import prediction_files
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.probe_scores import batch_slices
from cueline.daemon.progress import Progress
from cueline.daemon.serve.coverage import Coverage, held_contexts
from cueline.daemon.serve.detectors import Detectors
from cueline.daemon.serve.router import Prediction, Router
from cueline.daemon.serve.runtime import Runtime
from cueline.daemon.stream import files
from cueline.store.records import Samples


def predict_file(
    project: Project,
    file: Path,
    output: Path,
    version: int | None,
    cue_only: bool,
    progress: Progress,
) -> dict[str, Any]:
    prediction_files.check_output(output, file, project.spec)
    reading = files.read_named(file, project.spec, project.settings.data, cue_only)
    samples = reading.samples
    version = project.version(version)
    store = project.store
    coverage = Coverage(store, version, Detectors(store), held_contexts(store))
    parts = predictions(project, samples, version, cue_only, progress, coverage)
    prediction = Prediction.join(*(part for _, part in parts))
    spec = store.versions.manifest(version).spec
    columns = prediction.named(spec, samples.size) | {"version": np.full(len(samples), version)}
    prediction_files.write(output, columns, reading, spec)
    return {"version": version, "samples": len(samples), "output": str(output)}


def predictions(
    project: Project,
    samples: Samples,
    version: int,
    cue_only: bool,
    progress: Progress,
    coverage: Coverage | None = None,
) -> Iterator[tuple[Samples, Prediction]]:
    """Yield batches of samples, each with its prediction."""
    serve = project.settings.serve
    runtime = Runtime(project.store.blobs, serve.cache, threads=0, mib=serve.cache_mib)
    router = Router(version, project.store.versions.whole_manifest(version), runtime, coverage)
    for rows in batch_slices(samples, router.spec):
        progress(f"Predicting with version {version}", rows.start, len(samples))
        some = samples[rows]
        yield some, router.predict(some.x, None if cue_only else some.context)
