"""Bringing labels into a running store."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cueline.daemon.ops.drafts import Drafter
from cueline.daemon.ops.project import Project, operator
from cueline.daemon.progress import Progress, silent
from cueline.daemon.stream import files, labels
from cueline.daemon.stream.axis import spell
from cueline.daemon.stream.ingest import ingest, stored_ids
from cueline.daemon.stream.read.problems import naming
from cueline.daemon.stream.validate import BadInputError
from cueline.daemon.text import printable
from cueline.store.errors import ConflictError
from cueline.store.manifest import VOID, Manifest, Spec
from cueline.store.records import Account, HoldKind, Live, Samples, State
from cueline.store.store import Store

_WORTH_ANOTHER_LOOK = (HoldKind.UNLIKE, HoldKind.GROUNDLESS)


def teach(project: Project, file: Path, progress: Progress = silent) -> dict[str, Any]:
    """Train the domains that a labelled file covers, and make the result live as one version."""
    store, began, live = project.store, time.monotonic(), project.store.versions.live()
    frontier = store.versions.frontier(live.version)
    samples, spec = _read(project, file, frontier)
    assert samples.context is not None
    ingest(
        store,
        replace(samples, y=None, omits=None),
        project.axis,
        State.TAUGHT,
        printable(file.name),
    )
    progress("Loading Keras", 0, 1)
    from cueline.daemon.learn.teacher import Teacher

    teacher = Teacher(store, frontier, spec, project.settings)
    domains = teacher.teach(samples, stored_ids(store, samples, State.TAUGHT), progress)
    account = Account(
        method="teach",
        domain=domains[0] if len(domains) == 1 else None,
        samples=len(samples),
        context_low=float(samples.context.min()),
        context_high=float(samples.context.max()),
    )
    drafter = Drafter(project)
    draft = drafter.draft(teacher.applied_to(frontier), account, began)
    with store.transaction(patient=True):
        if (now := store.versions.live()) != live:
            # The daemon went on meanwhile. It now waits, so that this cannot lose the race again.
            _require_only_increments(store, live)
            manifest = teacher.applied_to(store.versions.frontier(now.version))
            draft = drafter.draft(manifest, account, began)
        version, who = store.versions.add(draft, now.version), operator()
        store.versions.move_live(version, now.id, "teach", who, printable(file.name))
        where = ", ".join(map(spell, domains))
        store.events.add(
            "taught", f"{who} taught domains {where}; version {version} is live.", version
        )
        retried = _retry_holds(store, domains)
    return {
        "version": version,
        "samples": len(samples),
        "domains": domains,
        "new_classes": spec.classes[len(frontier.spec.classes) :],
        "retried": retried,
        "probes": _probe_scores(store, now.version, version, domains),
    }


def _read(project: Project, file: Path, frontier: Manifest) -> tuple[Samples, Spec]:
    """The samples with contexts and class indices, and the spec with any new classes."""
    samples = files.read_labelled(file, frontier.spec, project.settings.data)
    assert samples.y is not None
    with naming(file.absolute().name):
        spec = labels.with_classes_of(samples.y, frontier.spec)
        samples = labels.omitting_absent(labels.encode(samples, spec))
        assert samples.y is not None
        if (
            spec.task == "segment"
            and np.max(samples.y) == VOID
            and np.isin(samples.y, (0, VOID)).all()
        ):
            raise BadInputError(
                f"the masks hold only background and void, which here is {spec.void}. "
                "Draw a class with its own value, and a new one with an unused value."
            )
    if samples.context is None:
        samples = replace(samples, context=np.full(len(samples), _now(project, frontier, file)))
    return samples, spec


def _now(project: Project, frontier: Manifest, file: Path) -> float:
    """Where samples without a context belong, if that is beyond doubt."""
    ledger = project.store.ledger
    if ledger.streamed() and not ledger.stream_has_context():
        return ledger.streamed() - 1
    if len(frontier.domains) == 1 and not ledger.streamed():
        return min(frontier.domains)
    raise BadInputError(f"{file.name}: there is no context, so no telling which domain to train.")


def _probe_scores(store: Store, parent: int, version: int, domains: list[float]) -> list[dict]:
    """Before and after, in the taught domains that have probes."""
    probed, (before, after) = store.versions.score_table([parent, version], ["context"])
    scores = zip(probed.tolist(), before[0].tolist(), after[0].tolist(), strict=True)
    return [{"domain": d, "before": old, "after": new} for d, old, new in scores if d in domains]


def _require_only_increments(store: Store, since: Live) -> None:
    for move in store.versions.moves().values():
        if move.id > since.id and move.action != "increment":
            raise ConflictError(f"A {move.action} by {move.actor} came in between. Teach again.")


def _retry_holds(store: Store, domains: list[float]) -> int:
    """Samples that the old model could not be trusted with are screened again."""
    holds = (h for h in store.holds.all() if h.domain in domains and h.kind in _WORTH_ANOTHER_LOOK)
    return sum(store.holds.requeue(hold.id) for hold in holds)
