"""Shift analysis and approach selection (Schutera 2023, chapter 2). It stores nothing."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cueline.daemon.gate.bad_inputs import find_bad_inputs
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.reasons import Reason
from cueline.daemon.measure import shift
from cueline.daemon.measure.similarity import evenly
from cueline.daemon.ops.data.recommend import Findings, recommend
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import queries, sample_previews
from cueline.daemon.ops.setup.infer_spec import from_source
from cueline.daemon.settings import Settings
from cueline.daemon.stream import coverage, files
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.bridge_plan import can_translate
from cueline.daemon.stream.validate import BadInputError
from cueline.store.errors import CuelineError
from cueline.store.manifest import Spec
from cueline.store.records import Samples, State

_MAX_SOURCE, _MAX_SAMPLES, _MAX_VALUES = 3_000, 12_000, 2**27


@dataclass(frozen=True)
class Baseline:
    spec: Spec
    x: np.ndarray
    contexts: np.ndarray
    """Those of the whole source, of which `x` may be a part."""


def baseline_in(source: Path, settings: Settings) -> Baseline:
    problem = from_source(source, None, settings, ask=lambda: 1.0)
    assert problem.source is not None and problem.source.context is not None
    x = problem.source.x[_some(len(problem.source), problem.spec, _MAX_SOURCE)]
    return Baseline(problem.spec, x, problem.source.context)


def baseline_of(project: Project) -> Baseline:
    """Without a source, the probes stand in; without those, what the model has remembered."""
    store, spec = project.store, project.spec
    for state in (State.SOURCE, State.PROBE):
        if len(entries := store.ledger.entries(state)) >= shift.MIN_SAMPLES:
            own = list(store.versions.manifest(1).domains)
            entries = entries[np.isin(project.axis.domain(entries.context), own)]
            if len(entries) >= shift.MIN_SAMPLES:
                x = store.ledger.load(entries.id[_some(len(entries), spec, _MAX_SOURCE)]).x
                return Baseline(spec, x, entries.context)
    first = store.versions.manifest(project.version(None)).sources[0]
    if len(ids := sample_previews.remembered(store, first)) < shift.MIN_SAMPLES:
        raise CuelineError("The store has no source to compare with. Give one with --source.")
    known = store.ledger.load(ids)
    assert known.context is not None
    return Baseline(spec, known.x, known.context)


def analyze(baseline: Baseline, file: Path, settings: Settings) -> dict[str, Any]:
    spec, axis = baseline.spec, Axis.of(baseline.spec)
    if len(baseline.x) < shift.MIN_SAMPLES:
        raise BadInputError(f"The source needs at least {shift.MIN_SAMPLES} samples.")
    samples = files.read_unlabelled(file, spec, settings.data)
    context = np.arange(len(samples), dtype=float) if samples.context is None else samples.context
    some, garbage = _usable(replace(samples, context=context), baseline, file)
    assert some.context is not None
    survey, stretches, jumps = shift.Survey(baseline.x, some.x), [], []
    ways, is_light = [], True
    for path, start in coverage.paths(axis, baseline.contexts, some.context):
        found, onsets = survey.along(path)
        places = np.append(start, some.context[path])
        stretches += [_stretch(axis, stretch, places[1:], start) for stretch in found]
        jumps += [coverage.between(axis, places[row], places[row + 1]) for row in onsets]
        ways += [abs(float(axis.offset(places[row + 1], start))) for row in onsets]
        if onsets and can_translate(spec):
            near, far = np.split(some.x[path], onsets[:2])[:2]
            is_light &= shift.differs_only_in_light(np.concatenate([baseline.x, near]), far)
    shifted = any(stretch["shifted"] for stretch in stretches)
    kind = "discrete" if jumps else "continuous" if shifted else "none"
    spans = coverage.coverage(axis, baseline.contexts, context)
    spans |= {"jumps": jumps, "stretches": sorted(stretches, key=lambda stretch: stretch["low"])}
    extent = spec.period or float(np.ptp(np.concatenate([baseline.contexts, context])))
    is_open = spans["forthcoming"] if spec.period else kind == "continuous"
    return {
        "shift": kind,
        "progression": "forthcoming" if is_open else "self-contained",
        **recommend(Findings(kind, spec, extent, stretches, ways, is_light)),
        "samples": len(samples),
        "garbage": garbage,
        **{
            name: [span | {"times": queries.times(spec, span["low"], span["high"])} for span in own]
            for name, own in spans.items()
        },
    }


def _usable(samples: Samples, baseline: Baseline, file: Path) -> tuple[Samples, float]:
    """Some of the samples, less garbage, which the daemon would hold; and the share of that."""
    some = samples[_some(len(samples), baseline.spec, _MAX_SAMPLES)]
    limits = Limits.of(Settings().gate)
    found = find_bad_inputs(some.x, np.arange(len(some)), baseline.x, baseline.spec.layout, limits)
    masks = (each.rows for each in found if each.reason is not Reason.OUTLIER)
    bad = np.any([np.zeros(len(some), bool), *masks], 0)
    if (~bad).sum() < shift.MIN_SAMPLES:
        besides = ", besides blank, noisy or stuck ones" * bool(bad.any())
        raise BadInputError(
            f"{file.name}: at least {shift.MIN_SAMPLES} samples are needed{besides}."
        )
    return some[~bad], float(bad.mean())


def _some(count: int, spec: Spec, most: int) -> np.ndarray:
    return evenly(count, min(most, max(200, _MAX_VALUES // int(np.prod(spec.shape)))))


def _stretch(axis: Axis, stretch: shift.Stretch, places: np.ndarray, start: float) -> dict:
    own = places[stretch.rows]
    middle = own[len(own) // 2]
    offsets = axis.offset(own, middle)
    return coverage.span(axis, middle + offsets.min(), middle + offsets.max()) | {
        "from_source": abs(float(axis.offset(middle, start))),
        "distance": stretch.distance,
        "step": stretch.step,
        "shifted": stretch.is_shifted,
    }
