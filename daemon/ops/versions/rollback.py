"""Moving the live pointer by hand: rollback, one-domain rollback and promotion."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from cueline.daemon.ops.domains import named_domain, trained_by
from cueline.daemon.ops.formatting import with_reason
from cueline.daemon.ops.project import Project, operator
from cueline.daemon.ops.versions.confirmation import Confirmation
from cueline.daemon.ops.versions.held import retry
from cueline.daemon.ops.webhook import announced
from cueline.daemon.progress import Progress, silent
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.plan import approach, extended, span_of
from cueline.store.errors import CuelineError, NotFoundError
from cueline.store.lineage import effective_ancestors
from cueline.store.manifest import Manifest
from cueline.store.records import BRIDGES, HoldKind, Live, Provenance, Version
from cueline.store.store import Store

if TYPE_CHECKING:
    from cueline.daemon.ops.versions.commit import Commit

_MAX_CHOICES = 20
_HASHING_THREADS = 4
_BEHIND = "They are behind a version that was rolled back."
_BACKLOG = "They were waiting when the operator rolled back."


@dataclass(frozen=True)
class Move:
    live: int
    previous: int
    held: int
    """How many samples the move set aside."""
    grown_from_abandoned: list[float] = field(default_factory=list)
    """After a one-domain rollback, the domains that still build on the abandoned model."""
    domain: float | None = None
    """The one that such a rollback took back."""


@dataclass(frozen=True)
class Outlook:
    """What a rollback or promotion would do."""

    last_event: int
    live: int
    target: int
    going_back: list[float]
    reasons: list[str]
    """Why the gate refused the target, if it did."""


@dataclass(frozen=True)
class _Order:
    """Who asked for which kind of move, and why."""

    action: str
    by: str
    reason: str
    doubts_backlog: bool = True
    """An operator who rolls back may have seen bad inputs, which labels do not suggest."""

    @property
    def signature(self) -> str:
        """How its event's message ends."""
        return with_reason(f"by {self.by}", self.reason)


def outlook(project: Project, target: int | None, action: str) -> Outlook:
    """It raises what the move itself would."""
    store = project.store
    # The event is read first, so that a change during this call counts as unseen.
    last_event, live = store.events.last_id(), store.versions.live()
    version = store.versions.get(_earlier(store, live) if target is None else target)
    _require_usable(store, version, live)
    if action == "rollback":
        _require_once_live(version.id, store.versions.moves())
    going_back = _going_back(store, version, live)
    return Outlook(last_event, live.version, version.id, going_back, version.reasons)


def rollback(
    project: Project,
    target: int | None = None,
    reason: str = "",
    by: str | None = None,
    confirmation: Confirmation | None = None,
) -> Move:
    """Go back to `target`, or to what was live before. `by` is who asks, if not this user."""
    store, order = project.store, _Order("rollback", by or operator(), reason)
    with announced(project), store.transaction():
        live, moves = store.versions.live(), store.versions.moves()
        version = store.versions.get(_earlier(store, live) if target is None else target)
        _require_confirmed(store, order, version, live, confirmation)
        _require_usable(store, version, live)
        _require_once_live(version.id, moves)
        return _move(store, order, live, version.id, _before(version.id, live, moves))


def rollback_domain(
    project: Project,
    target: int | None,
    name: float | str,
    reason: str = "",
    progress: Progress = silent,
    by: str | None = None,
) -> Move:
    """Make a version that is the live one, with one domain as it was in `target`."""
    from cueline.daemon.ops.versions.commit import Commit  # It loads ONNX Runtime.

    store, domain, work = project.store, named_domain(project, name), Commit(project)
    origin = _before_last_change(store, domain) if target is None else target
    restored = _with_restored(store, work.frontier, origin, domain)
    progress("Loading Keras", 0, 2)
    from cueline.daemon.learn.workspace import Workspace

    workspace = Workspace(store, restored, project.settings)

    def applied_to(frontier: Manifest) -> Manifest:
        progress("Refitting the cue head", 1, 2)
        manifest = _with_restored(store, frontier, origin, domain)
        rng = np.random.default_rng(project.settings.learn.seed)
        return replace(manifest, cue=workspace.refit_cue(manifest, rng))

    order = _Order("rollback", by or operator(), reason)
    provenance = Provenance(method="rollback", domain=domain, restored_from=origin)
    with announced(project), work.recording(applied_to, provenance) as (version, live):
        move = _move(store, order, live, version, live.id, domain)
        return replace(move, grown_from_abandoned=_offspring(store, move, domain))


def earlier_models(project: Project, domain: float) -> list[Version]:
    """The latest versions to which the domain alone can go back, newest first."""
    store, live = project.store, project.version(None)
    current, thinned = store.versions.frontier(live), store.retention.thinned()
    versions = store.versions.all().values()
    found: list[Version] = []
    for version in reversed([v for v in versions if v.domain in (domain, None) and not v.reasons]):
        if version.id not in thinned and len(found) < _MAX_CHOICES:
            old = store.versions.manifest(version.id)
            own, now = old.domains.get(domain), current.domains.get(domain)
            if own and old.spec == current.spec and not (now and now.model_key == own.model_key):
                found.append(version)
    return found


def revert_domain(
    project: Project, work: Commit, domain: float, contexts: np.ndarray, reason: str
) -> None:
    """The daemon's own rollback of one domain to version 1, on labels at these contexts."""
    store, span = project.store, span_of(project.axis, domain, contexts)

    def applied_to(frontier: Manifest) -> Manifest:
        place, first = extended(frontier, approach(frontier, span).start, span), frontier.first
        where = ("centre", "low", "high", "grown_from", "borrowed")
        restored = replace(first, **{name: getattr(place, name) for name in where})
        bridges = tuple(bridge for bridge in frontier.bridges if bridge.centre != domain)
        return replace(frontier, bridges=bridges).with_domains(restored)

    provenance = Provenance.of(
        contexts, {}, method="rollback", domain=domain, restored_from=1, samples=len(contexts)
    )
    with work.recording(applied_to, provenance) as (version, live):
        order = _Order("rollback", "daemon", reason, False)
        _move(store, order, live, version, live.id, domain)


def promote(
    project: Project,
    target: int,
    reason: str = "",
    by: str | None = None,
    confirmation: Confirmation | None = None,
) -> Move:
    """Overrule the gate."""
    store, order = project.store, _Order("promote", by or operator(), reason)
    with store.transaction():
        live, version = store.versions.live(), store.versions.get(target)
        _require_confirmed(store, order, version, live, confirmation)
        _require_usable(store, version, live)
        if version.method in BRIDGES:
            retry(store, HoldKind.UNLIKE)
        return _move(store, order, live, target, live.id)


def _move(
    store: Store,
    order: _Order,
    live: Live,
    target: int,
    previous: int | None,
    domain: float | None = None,
) -> Move:
    versions = store.versions.all()
    before = effective_ancestors(versions, live.version)
    after = effective_ancestors(versions, target)
    doubted = order.action == "rollback" and order.doubts_backlog
    held = store.holds.add_backlog(_BACKLOG) if doubted else 0
    held += store.holds.add_behind(before - after, _BEHIND)
    store.holds.lift_behind(after - before)
    store.versions.move_live(target, previous, order.action, order.by, order.reason)
    what = f"{order.action.capitalize()} from version {live.version} to {target}"
    if domain is not None:
        origin = f"its model of version {versions[target].restored_from}"
        what = f"Rollback of domain {_name(store, domain)} to {origin}, as version {target},"
    store.events.add(order.action, f"{what} {order.signature}", target)
    return Move(target, live.version, held, domain=domain)


def _require_confirmed(
    store: Store, order: _Order, version: Version, live: Live, confirmation: Confirmation | None
) -> None:
    if confirmation:
        confirmation.require_first(store, order.action, order.signature, version.id)
        confirmation.require_shown(_going_back(store, version, live))


def _name(store: Store, domain: float) -> str:
    return Axis.of(store.versions.manifest(1).spec).name(domain)


def _require_usable(store: Store, version: Version, live: Live) -> None:
    if version.id == live.version:
        raise CuelineError(f"Version {version.id} is already live.")
    _require_sound(store, version, store.versions.whole_manifest(version.id).serving_blobs())


def _require_once_live(target: int, moves: Mapping[int, Live]) -> None:
    if all(move.version != target for move in moves.values()):
        raise CuelineError(f"Version {target} was never live. Use `cueline promote {target}`.")


def _require_sound(store: Store, version: Version, blobs: set[str]) -> None:
    if version.readings.get("finite", 1) < 1:
        raise CuelineError(
            f"Version {version.id} gives outputs that are not finite; it cannot serve."
        )
    with ThreadPoolExecutor(_HASHING_THREADS) as threads:  # Hashing large models takes a while.
        list(threads.map(store.blobs.check, blobs))


def _earlier(store: Store, live: Live) -> int:
    for version in store.versions.earlier(live):
        return version
    raise CuelineError(
        f"Version {live.version} is as far back as it goes. Name a version to go forward."
    )


def _before(target: int, live: Live, moves: Mapping[int, Live]) -> int | None:
    """Where a further bare rollback leads: on past `target`, so that it never toggles."""
    step = live.previous
    while step is not None and moves[step].version != target:
        step = moves[step].previous
    if step is None:  # `target` lies on an abandoned branch; carry on along that one.
        step = max(move.id for move in moves.values() if move.version == target)
    return moves[step].previous


def _before_last_change(store: Store, domain: float) -> int:
    versions, live = store.versions.all(), store.versions.live().version
    for number in sorted(effective_ancestors(versions, live), reverse=True):
        if domain in trained_by(store, versions[number]):
            return versions[number].parent or 1
    raise NotFoundError(f"The live version holds no increment on domain {_name(store, domain)}.")


def _with_restored(store: Store, current: Manifest, target: int, domain: float) -> Manifest:
    """`current` with `target`'s domain, and a cue head that never saw what is dropped."""
    old = store.versions.whole_manifest(target)
    if domain not in old.domains:
        having = [v for v in store.versions.all() if domain in store.versions.manifest(v).domains]
        raise NotFoundError(
            f"Version {target} has no model for domain {_name(store, domain)}. "
            f"Versions that have one: {', '.join(map(str, having)) or 'none'}."
        )
    if old.spec.classes != current.spec.classes:
        raise CuelineError(
            f"Version {target} has other classes than the live one, so their domains cannot be "
            "mixed. Roll back without --domain."
        )
    restored = old.domains[domain]
    if domain in current.domains and current.domains[domain].model_key == restored.model_key:
        raise CuelineError(f"Domain {_name(store, domain)} already has version {target}'s model.")
    version = store.versions.get(target)
    if version.reasons and version.domain == domain:
        raise CuelineError(f"The gate refused version {target}. Use `cueline promote {target}`.")
    _require_sound(store, version, {restored.model, *(restored.front or ())})
    bridges = tuple(b for b in current.bridges if b.centre != domain or b in old.bridges)
    manifest = replace(current, bridges=bridges).with_domains(restored)
    fits = set(old.cue.slots) <= manifest.domains.keys()
    return replace(manifest, cue=(old if fits else store.versions.manifest(1)).cue)


def _offspring(store: Store, move: Move, domain: float) -> list[float]:
    versions = store.versions.all()
    kept = effective_ancestors(versions, move.live)
    abandoned = effective_ancestors(versions, move.previous) - kept
    family = {domain}
    for version in sorted(v for v in kept if v > min(abandoned, default=move.live)):
        if versions[version].started_from in family:
            family.add(versions[version].domain or 0.0)
    domains = store.versions.manifest(move.live).domains
    lent = (d for d in domains.values() if d.borrowed and d.grown_from in family)
    family |= {d.centre for d in lent if d.model_key != domains[domain].model_key}
    return sorted(family - {domain})


def _going_back(store: Store, version: Version, live: Live) -> list[float]:
    """The domains whose progress since `version` branched off would be undone."""
    versions = store.versions.all()
    lost = effective_ancestors(versions, live.version) - effective_ancestors(versions, version.id)
    return sorted({domain for v in lost for domain in trained_by(store, versions[v])})
