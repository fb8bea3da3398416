"""Shift analysis (Schutera 2023, chapter 2), read from a dry run of the daemon's gate."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from cueline.daemon.gate.decide import Action
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.margin import boundary_density
from cueline.daemon.gate.reasons import HOLD_KINDS, Reason, groundless
from cueline.daemon.measure.lighting import differs_only_in_light
from cueline.daemon.measure.similarity import evenly
from cueline.daemon.ops.data import recommend
from cueline.daemon.ops.data.dry_run import Choice, Step, dry_run
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import queries
from cueline.daemon.ops.setup.infer_spec import from_source
from cueline.daemon.ops.versions.bridge import default_method, has_labels
from cueline.daemon.rehearse.judge import chosen, rehearse
from cueline.daemon.rehearse.stand_in import StandIn
from cueline.daemon.settings import Settings
from cueline.daemon.stream import coverage, files
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.bridge_plan import can_translate
from cueline.daemon.stream.plan import window_size
from cueline.daemon.stream.recent import replayed_ids
from cueline.daemon.stream.validate import BadInputError
from cueline.store.errors import CuelineError
from cueline.store.manifest import Manifest, Spec
from cueline.store.records import HoldKind, Samples, State

_MIN_SAMPLES, _MAX_SOURCE, _MAX_VALUES = 10, 10_000, 2**27
_MAX_WINDOWS, _DEFAULT_DOMAINS, _MAX_DOMAINS = 100, 10, 50
_MIN_JUMP_SHARE = 0.1


@dataclass(frozen=True)
class Baseline:
    spec: Spec
    source: Samples
    has_width: bool
    """Whether `spec.domain_width` was given or derived, and so is not just a placeholder."""
    has_labels: bool = True
    live: Manifest | None = None


def baseline_in(source: Path, settings: Settings) -> Baseline:
    problem = from_source(source, None, settings, ask=lambda: 1.0)
    spec, samples = problem.spec, problem.source
    assert samples is not None and samples.context is not None
    has_width = bool(settings.stream.domain_width or spec.period or np.ptp(samples.context))
    return Baseline(spec, samples[_some(len(samples), spec)], has_width)


def baseline_of(project: Project) -> Baseline:
    """Without a source it uses the probes, and without those the replay buffer."""
    store, live = project.store, project.store.versions.manifest(project.version(None))
    own = list(store.versions.manifest(1).domains)
    labelled = (store.ledger.entries(state) for state in (State.SOURCE, State.PROBE))
    options = [each.id[np.isin(project.axis.domain(each.context), own)] for each in labelled]
    for ids in (*options, replayed_ids(store, live.sources[0].memory)):
        if len(ids) >= _MIN_SAMPLES:
            source = store.ledger.load(ids[_some(len(ids), project.spec)])
            return Baseline(project.spec, source, True, has_labels(store), live)
    raise CuelineError("The store has no source to compare with. Give one with --source.")


def analyze(baseline: Baseline, file: Path, settings: Settings) -> dict[str, Any]:
    spec, source, axis = baseline.spec, baseline.source, Axis.of(baseline.spec)
    samples = files.read_unlabelled(file, spec, settings.data)
    for name, count in (("The source", len(source)), (file.name, len(samples))):
        if count < _MIN_SAMPLES:
            raise BadInputError(f"{name} has {count} samples; at least {_MIN_SAMPLES} are needed.")
    context = np.arange(len(samples), dtype=float) if samples.context is None else samples.context
    assert source.context is not None
    window = window_size(spec, settings.learn.window)
    stream = replace(samples, context=context)[_some(len(samples), spec, _MAX_WINDOWS * window)]
    # Each domain takes at least one window, so very many narrow domains would take long.
    length = spec.period or float(np.ptp(np.quantile(context, [0.01, 0.99])))
    width = spec.domain_width if baseline.has_width or not length else length / _DEFAULT_DOMAINS
    coarse = replace(spec, domain_width=max(width, length / _MAX_DOMAINS))
    limits = Limits.of(settings.gate)
    with threadpool_limits(1):  # Threads slow these small matrices down, most on a busy machine.
        model = StandIn(source, len(spec.classes))
        choice = _choice(baseline, model, settings)
        steps = list(dry_run(coarse, source, stream, model, choice, window, limits))

    holds = [step for step in steps if step.action is Action.HOLD]
    garbage = [step for step in holds if HOLD_KINDS[step.finding.reason] is HoldKind.GARBAGE]
    held, bad = (sum(len(s.entries) for s in part) / len(stream) for part in (holds, garbage))
    windows = [step for step in steps if step.action is not Action.HOLD or _blocks(step)]
    stretches = [_stretch(axis, step, source.context) for step in windows]
    jumps = list(_jumps(Axis.of(coarse), windows, len(stream)))
    shifted = [stretch["from_source"] for stretch in stretches if stretch["shifted"]]
    shift = "discrete" if jumps else "continuous" if shifted else "none"
    causes = [*jumps, *(s for s in holds if _is_groundless(s))]
    causes += sorted(holds, key=lambda step: -len(step.entries)) if held > 0.5 else []
    bridge = None
    if jumps and can_translate(spec):
        near = (stream.x[step.entries.id] for step in steps if step.action is not Action.HOLD)
        if differs_only_in_light(np.concatenate([source.x, *near]), stream.x[jumps[0].entries.id]):
            bridge = default_method(settings, baseline.has_labels)
    cause = causes[0].finding if causes else None
    usual = "restyle" if spec.task_type.label_format == "boxes" else "coss"
    follows = "tracker" if choice.tracks else usual
    method, advice = recommend.method(shift, held, cause, bridge, follows)

    ways = [_stretch(axis, step, source.context)["from_source"] for step in jumps]
    extent = spec.period or float(np.ptp(np.append(source.context, context)))
    spans = coverage.coverage(axis, source.context, context)
    is_open = spans["forthcoming"] if spec.period else shift == "continuous"
    spans["jumps"] = [_sides(axis, jump) for jump in jumps]
    spans["stretches"] = sorted(stretches, key=lambda stretch: stretch["low"])
    return {
        "shift": shift,
        "progression": "forthcoming" if is_open else "self-contained",
        "method": method,
        "domain_width": recommend.domain_width(spec, extent, ways or [way / 2 for way in shifted]),
        "advice": advice,
        "samples": len(samples),
        "held": held,
        "garbage": bad,
        **{
            name: [span | {"times": queries.times(spec, span["low"], span["high"])} for span in own]
            for name, own in spans.items()
        },
    }


def _choice(baseline: Baseline, model: StandIn, settings: Settings) -> Choice:
    """A project has its own readings. Before `init`, they are taken as `init` would take them."""
    source, method = baseline.source, settings.learn.method
    if baseline.live:
        crowding, rehearsal = baseline.live.crowding, baseline.live.rehearsal
    else:
        crowding = boundary_density(model.observe, source.x, np.random.default_rng(0))
        rehearsal = rehearse(source, crowding <= settings.gate.max_crowding)
    tracks = chosen(method, rehearsal) == "tracker" and not baseline.spec.is_image
    return Choice(tracks, 0.0 if tracks else crowding, groundless(method, rehearsal))


def _is_groundless(step: Step) -> bool:
    return HOLD_KINDS.get(step.finding.reason) is HoldKind.GROUNDLESS


def _some(count: int, spec: Spec, most: int = _MAX_SOURCE) -> np.ndarray:
    return evenly(count, min(most, max(200, _MAX_VALUES // int(np.prod(spec.shape)))))


def _blocks(hold: Step) -> bool:
    """Whether the hold concerns the drift, and not just bad inputs or a few outliers."""
    if hold.finding.reason is Reason.OUTLIER:
        return bool(hold.finding.rows.mean() > 0.5)
    return hold.finding.reason is Reason.OOD or _is_groundless(hold)


def _jumps(axis: Axis, windows: list[Step], total: int) -> Iterator[Step]:
    """The first of each run of holds beyond a model's reach, unless it is short and then passed."""
    runs, accepted = defaultdict(list), np.zeros(0)
    # Without grounds nothing is learnt, so even a gradual drift ends up out of distribution.
    for step in takewhile(lambda step: not _is_groundless(step), windows):
        if step.action is Action.HOLD:
            way = axis.offset(step.entries.context[0], step.start.centre)
            runs[step.start.centre, 1 if way > step.start.low else -1].append(step)
        else:
            accepted = np.append(accepted, step.entries.context)
    for (_, side), run in runs.items():
        beyond = side * axis.offset(accepted, run[-1].entries.context[-1])
        is_passed = ((beyond > 0) & (beyond <= axis.width)).any()
        if not is_passed or sum(len(step.entries) for step in run) >= _MIN_JUMP_SHARE * total:
            yield run[0]


def _sides(axis: Axis, jump: Step) -> coverage.Span:
    start, first = jump.start, jump.entries.context[0]
    edge = start.centre + np.clip(axis.offset(first, start.centre), start.low, start.high)
    return coverage.around(axis, np.array([edge, first]))


def _stretch(axis: Axis, step: Step, source: np.ndarray) -> dict[str, Any]:
    contexts = np.sort(step.entries.context)
    return coverage.around(axis, contexts) | {
        "from_source": float(np.abs(axis.offset(source, contexts[len(contexts) // 2])).min()),
        "distance": step.readings.drift,
        "step": step.readings.ood,
        "shifted": step.action in (Action.HOLD, Action.LEARN) or step.start.model != "source",
        "action": step.action.name.lower(),
    }
