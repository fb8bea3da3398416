"""Bringing labels into a running store."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cueline.daemon.ops.project import Project, operator
from cueline.daemon.ops.reports.metrics import probe_changes
from cueline.daemon.ops.versions.commit import Commit
from cueline.daemon.ops.versions.held import retry
from cueline.daemon.progress import Progress, silent
from cueline.daemon.stream import files, labels
from cueline.daemon.stream.ingest import ingest, stored_ids
from cueline.daemon.stream.labelling import implied_context
from cueline.daemon.stream.read.errors import naming
from cueline.store.manifest import Manifest, Spec
from cueline.store.records import HoldKind, Provenance, Samples, State
from cueline.store.text import storable


def teach(project: Project, file: Path, progress: Progress = silent) -> dict[str, Any]:
    """Train the domains that a labelled file covers, and make the result live as one version."""
    store, work = project.store, Commit(project)
    frontier = work.frontier
    samples, spec = _read(project, file, frontier)
    assert samples.context is not None
    unlabelled = replace(samples, y=None, omits=None)
    ingest(store, unlabelled, project.axis, State.TAUGHT, storable(file.name))
    progress("Loading Keras", 0, 1)
    from cueline.daemon.learn.finetune import FineTuner

    tuner = FineTuner(store, frontier, spec, project.settings)
    domains = tuner.teach(samples, stored_ids(store, samples, State.TAUGHT), progress)
    domain = domains[0] if len(domains) == 1 else None
    provenance = Provenance.of(
        samples.context, {}, method="teach", domain=domain, samples=len(samples)
    )
    with work.recording(tuner.applied_to, provenance) as (version, now):
        who = operator()
        store.versions.move_live(version, now.id, "teach", who, file.name)
        where = ", ".join(map(project.axis.name, domains))
        store.events.add(
            "taught", f"{who} taught domains {where}; version {version} is live.", version
        )
        retried = retry(store, HoldKind.UNLIKE, HoldKind.GROUNDLESS, within=domains)
    return {
        "version": version,
        "samples": len(samples),
        "domains": domains,
        "new_classes": spec.classes[len(frontier.spec.classes) :],
        "retried": retried,
        "probes": probe_changes(store, now.version, version, domains),
    }


def _read(project: Project, file: Path, frontier: Manifest) -> tuple[Samples, Spec]:
    """The samples with contexts and class indices, and the spec with any new classes."""
    samples = files.read_labelled(file, frontier.spec, project.settings.data)
    with naming(file.absolute().name):
        samples, spec = labels.encode_for_teaching(samples, frontier.spec)
        if samples.context is None:
            context = implied_context(project.store, frontier)
            samples = replace(samples, context=np.full(len(samples), context))
    return samples, spec
