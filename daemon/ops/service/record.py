"""Recording the outcome of an increment, each with its readings beside the gate's limits."""

import numpy as np

from cueline.daemon.gate.outcomes import Candidate, Held, Outcome, Skipped
from cueline.daemon.gate.reasons import HOLD_KINDS, Finding, Reason
from cueline.daemon.ops.formatting import counted
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.versions.commit import Commit
from cueline.daemon.stream.plan import Plan, answering
from cueline.store.records import HoldKind, Provenance, State


def record(project: Project, commit: Commit, plan: Plan, outcome: Outcome) -> None:
    match outcome:
        case Held():
            _hold(project, commit, plan, outcome.finding)
        case Skipped():
            _skip(project, commit, outcome)
        case Candidate():
            _add_version(project, commit, outcome)


def _hold(project: Project, commit: Commit, plan: Plan, finding: Finding) -> None:
    with commit.transaction():
        _add_hold(project, plan, plan.window.id[np.flatnonzero(finding.rows)], finding)


def _add_hold(project: Project, plan: Plan, ids: np.ndarray, finding: Finding) -> None:
    store, kind, reason = project.store, HOLD_KINDS[finding.reason], finding.message()
    gap = plan.approach.gap if kind is HoldKind.UNLIKE else None
    store.holds.add(ids, kind, plan.domain, reason, gap, readings=finding.readings)
    message = f"Held samples in domain {project.axis.name(plan.domain)}. {reason}"
    store.events.add_once("held", message, readings=finding.readings)


def _skip(project: Project, commit: Commit, skipped: Skipped) -> None:
    """No version is needed, unless another model than the one that fits would answer there."""
    store, plan, readings = project.store, skipped.plan, skipped.finding.readings
    place, served = plan.reached(commit.frontier), store.versions.manifest(commit.live.version)
    (serving,) = answering(served, plan.span.context[:1])
    if skipped.proven and serving.model_key != place.model_key:
        manifest, values = commit.frontier.with_domains(place), skipped.finding.values()
        _add_version(
            project, commit, Candidate("steady", plan, plan.window, manifest, values, readings)
        )
        return
    message = skipped.finding.message(domain=project.axis.name(plan.domain))
    with commit.transaction() as live:
        store.ledger.mark(plan.span.id, State.STEADY, version=live.version)
        if skipped.proven:
            store.versions.add_sighting(live.version, place, serving.centre)
        # Only the first of a run is news for `status`, but every window records its readings.
        if not (skipped.proven and store.events.add_once("steady", message, readings=readings)):
            store.events.add("skipped", message, readings=readings)


def _add_version(project: Project, commit: Commit, candidate: Candidate) -> None:
    store, plan, checks = project.store, candidate.plan, candidate.checks
    provenance = Provenance.of(
        plan.span.context,
        candidate.readings,
        method=candidate.method,
        domain=plan.domain,
        started_from=plan.approach.start.centre,
        samples=len(plan.drawn),
        passed_over=len(plan.passed_over),
        reasons=[finding.as_objection() for finding in candidate.objections],
    )
    how = (
        "a known model fits" if candidate.method == "steady" else counted(len(plan.drawn), "sample")
    )
    with commit.recording(lambda _: candidate.manifest, provenance) as (version, live):
        name = f"Version {version} (domain {project.axis.name(plan.domain)}, {how})"
        if reasons := " ".join(provenance.reasons):
            held = (plan.span.id, HoldKind.REFUSED, plan.domain, Reason.REFUSED.value)
            store.holds.add(*held, plan.approach.gap, version, checks)
            store.events.add("refused", f"{name} was refused. {reasons}", version, checks)
            return
        if provenance.passed_over:
            # The whole span is mostly one run of ids, which is far quicker to mark than its parts.
            store.ledger.mark(plan.span.id, State.PASSED_OVER, version=version)
        store.ledger.mark(candidate.learnt.id, State.LEARNT, version=version)
        store.versions.move_live(version, live.id, "increment", "daemon")
        store.events.add("increment", f"{name} is live.", version, checks)
        if candidate.doubt:
            _add_hold(project, plan, candidate.learnt.id, candidate.doubt)
