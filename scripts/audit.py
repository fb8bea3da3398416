"""Judging the gate with the stream's labels, which cueline itself never sees."""

from collections import Counter
from pathlib import Path

import numpy as np
from scenarios import Arrays, take

from cueline.daemon.ops.project import Project
from cueline.daemon.serve.router import Router
from cueline.daemon.serve.runtime import Runtime
from cueline.daemon.stream import validate


def gate_errors(folder: Path, stream: Arrays) -> Counter[str]:
    """Verdicts, and how many were wrong, on the stream's samples in each version's context.

    A pass is wrong if the version is worse there than its parent by over a point and over two
    samples. A refusal is wrong if it is no worse.
    """
    project = Project.open(folder / "config.yaml")
    versions, runtime = project.store.versions, Runtime(project.store.blobs, 4)

    def correct(version: int, samples: Arrays) -> int:
        router = Router(version, versions.manifest(version), runtime)
        x = validate.inputs(samples["x"], project.spec.shape)
        return int((router.predict(x, samples["context"]).label == samples["y"]).sum())

    tally: Counter[str] = Counter()
    for version in versions.all().values():
        if version.parent is None:
            continue
        inside = (version.context_low <= stream["context"]) & (
            stream["context"] <= version.context_high
        )
        rows = np.flatnonzero(inside & (project.axis.domain(stream["context"]) == version.domain))
        samples = take(stream, rows[:: len(rows) // 1_000 + 1])
        loss = correct(version.parent, samples) - correct(version.id, samples)
        harmful = loss > max(2, len(samples["y"]) / 100)
        tally[version.verdict] += 1
        tally[f"wrongly {version.verdict}"] += harmful == (version.verdict == "passed")
    return tally
