"""Adding probes to a store, and scoring the versions that it already has on them."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cueline.daemon.ops.project import Project, operator
from cueline.daemon.ops.reports.probe_scores import Probes, stored_probes
from cueline.daemon.ops.setup.infer_spec import read_probes
from cueline.daemon.progress import Progress, silent
from cueline.daemon.stream.ingest import ingest, needs_context, stored_ids
from cueline.daemon.text import printable
from cueline.store.errors import ConflictError, DamagedError, NotFoundError
from cueline.store.records import Scores, State
from cueline.store.store import Store


def add_probes(project: Project, file: Path, progress: Progress = silent) -> dict[str, Any]:
    """The probes and the new scores share a transaction, so scores always match the probes."""
    store, name = project.store, printable(file.name)
    # Use version 1's classes, as a rollback may remove later ones and reuse their indices.
    spec = store.versions.manifest(1).spec
    placed = needs_context(store, spec) or store.ledger.streamed() > 0
    samples, old = read_probes(file, spec, project.settings, placed), stored_probes(store)
    new = samples[stored_ids(store, samples, State.PROBE) == 0]
    assert new.context is not None
    domains = np.unique(project.axis.domain(new.context)).tolist()
    scores: dict[int, Scores | None] = {}
    if len(new):
        probes = Probes(store, old.join(new) if old else new)
        while len(scores) < store.versions.count():  # The daemon may be adding more.
            _score_rest(store, probes, scores, progress)
        with store.transaction(patient=True):
            if store.ledger.count(State.PROBE) != len(old or ()):
                raise ConflictError("Other probes were added in the meantime. Try again.")
            _score_rest(store, probes, scores, progress)
            ingest(store, samples, project.axis, State.PROBE, f"probes {name}")
            for version, found in scores.items():
                if found:
                    store.versions.rescore(version, found)
            where = ", ".join(map(project.axis.name, domains))
            store.events.add("probes", f"{operator()} added {len(new):,} probes at {where}.")
    return {
        "samples": len(samples),
        "new": len(new),
        "domains": domains,
        "scored": sum(found is not None for found in scores.values()),
        "unscored": [version for version, found in scores.items() if found is None],
    }


def _score_rest(
    store: Store, probes: Probes, scores: dict[int, Scores | None], progress: Progress
) -> None:
    """Add the versions that `scores` lacks. A version whose weights are gone gets None."""
    for version in range(len(scores) + 1, (count := store.versions.count()) + 1):
        progress("Scoring every version", version - 1, count)
        scores[version] = None
        with suppress(NotFoundError, DamagedError):
            manifest = store.versions.whole_manifest(version)
            scores[version] = probes.scores(manifest, store.versions.get(version).domain)
