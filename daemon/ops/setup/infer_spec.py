"""What `init` makes of the source and the model: the spec, the samples to keep, and the probes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cueline.daemon.settings import Settings, StreamSettings
from cueline.daemon.stream import files, labels
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.read.errors import naming
from cueline.daemon.stream.unix import unix_seconds
from cueline.daemon.stream.validate import BadInputError
from cueline.store.errors import CuelineError
from cueline.store.manifest import Spec
from cueline.store.records import Samples
from cueline.store.tasks import DEFAULT_TASK, TASK_TYPES, TaskType

if TYPE_CHECKING:
    from cueline.daemon.learn.adopt.user_model import UserModel

_PROBE_SHARE = 0.05
_MAX_PROBES = 1_000
_MAX_SOURCE_DOMAINS = 2_000
_MIN_PER_DOMAIN = 4

AskWidth = Callable[[], float] | None


@dataclass(frozen=True)
class Problem:
    spec: Spec
    source: Samples | None
    """The samples in context order, with class indices for labels."""
    origin: str
    probes: dict[str, Samples]
    """The probes, by the name of their file."""

    def with_probes(self, path: Path, settings: Settings) -> Problem:
        placed = bool(self.source and np.any(self.source.context))
        probes = read_probes(path, self.spec, settings, placed)
        return replace(self, probes=self.probes | {f"probes {path.name}": probes})


def read_probes(path: Path, spec: Spec, settings: Settings, need_context: bool) -> Samples:
    with naming(path.absolute().name):
        probes = labels.encode(files.read_labelled(path, spec, settings.data), spec)
    if probes.context is not None:
        return probes
    if need_context:
        raise BadInputError(
            f"{path.name}: probes need a context, to tell which domain they measure."
        )
    return replace(probes, context=np.zeros(len(probes)))


def from_source(path: Path, model: UserModel | None, settings: Settings, ask: AskWidth) -> Problem:
    task, stream = _task(model, settings), settings.stream
    image = model.shape if model and len(model.shape or ()) == 3 else None
    source, layout = files.read_source(
        path, settings.data, stream.period, task, image, adopted=model is not None
    )
    assert source.y is not None
    context = np.zeros(len(source)) if source.context is None else source.context
    void = _void(task, source.y, settings)
    with naming(path.absolute().name):
        classes = _classes(tuple(task.distinct_labels(source.y, void).tolist()), model, settings)
        labels.require_class_count(classes, task)
        width = _domain_width(stream, float(np.ptp(context)), ask)
        spec = Spec(source.x.shape[1:], classes, width, stream.period, 0, task.name, void, layout)
        source = labels.encode(replace(source, context=context), spec)
    _refuse_too_many_domains(spec, context)
    ordered = source[np.argsort(context, kind="stable")]
    source, probes = _hold_out(ordered, task, np.random.default_rng(settings.learn.seed))
    return Problem(replace(spec, source_size=len(source)), source, path.name, {path.name: probes})


def from_model(model: UserModel, settings: Settings, ask: AskWidth) -> Problem:
    if model.shape is None:
        raise CuelineError(
            f"{model.name} takes images of any size. Give --source, whose size is then used, or "
            "save the model with a fixed input shape."
        )
    stream, task = settings.stream, _task(model, settings)
    classes = _classes((), model, settings)
    labels.require_class_count(classes, task)
    width, void = _domain_width(stream, 0, ask), _void(task, None, settings)
    layout = files.layout_without_source(settings.data, stream.period)
    spec = Spec(model.shape, classes, width, stream.period, 0, task.name, void, layout)
    return Problem(spec, None, "", {})


def _task(model: UserModel | None, settings: Settings) -> TaskType:
    chosen = settings.model.task
    if model and chosen not in (None, model.task):
        raise CuelineError(
            f"The outputs of {model.name} are for --task {model.task}, not {chosen}."
        )
    return TASK_TYPES[model.task if model else chosen or DEFAULT_TASK.name]


def _void(task: TaskType, y: np.ndarray | None, settings: Settings) -> int | None:
    return task.default_void(y) if settings.model.void is None else settings.model.void


def _classes(found: labels.Classes, model: UserModel | None, settings: Settings) -> labels.Classes:
    """The label behind each of the model's outputs."""
    if model is None:
        return found
    if names := settings.model.classes:
        if len(names) != model.classes:
            raise CuelineError(f"--classes must name the {model.classes} classes of {model.name}.")
        numbers = all(name.isdecimal() and str(int(name)) == name for name in names)
        return tuple(map(int, names)) if numbers else tuple(names)
    if set(found) <= set(range(model.classes)):
        return tuple(range(model.classes))
    if len(found) != model.classes:
        raise BadInputError(
            f"y has {len(found):,} different labels, but {model.name} has {model.classes} classes. "
            "Name those, in the order of its outputs, with --classes."
        )
    return found


def _domain_width(stream: StreamSettings, span: float, ask: AskWidth) -> float:
    derived = stream.period / 24 if stream.period else float(f"{span:.6g}")
    if not (width := stream.domain_width or derived or (ask and ask())):
        raise CuelineError(
            "No source covers a range of context, so the width of a domain cannot be derived. "
            "Give --domain-width: how much context one model should cover, such as 10 (degrees), "
            "or a number of samples if your stream has no context."
        )
    if stream.period and width > stream.period:
        raise CuelineError(f"The domain width {width:g} is larger than the period. Lower it.")
    return width


def _refuse_too_many_domains(spec: Spec, context: np.ndarray) -> None:
    count = len(np.unique(Axis.of(spec).domain(context)))
    stamps = spec.layout.context_kind == "numbers" and not np.isnan(unix_seconds(context)).any()
    if stamps and count > max(len(context) / _MIN_PER_DOMAIN, 2):
        raise CuelineError(
            f"With width {spec.domain_width:g}, the source's {len(context):,} samples fall into "
            f"{count:,} domains. Its contexts are read as plain numbers, so give --domain-width "
            "in their unit: for Unix seconds, an hour is 3600."
        )
    if count > _MAX_SOURCE_DOMAINS:
        raise CuelineError(
            f"With width {spec.domain_width:g} the source spans {count:,} domains, over the "
            f"limit of {_MAX_SOURCE_DOMAINS:,}. Give a larger --domain-width."
        )


def _hold_out(source: Samples, task: TaskType, rng: np.random.Generator) -> tuple[Samples, Samples]:
    """Each stratum gives the same share, so a rare class keeps its few samples for training."""
    assert source.y is not None
    share = min(_PROBE_SHARE, _MAX_PROBES / len(source))
    groups = task.strata(source.y)
    is_probe = np.zeros(len(source), bool)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        is_probe[rng.choice(rows, round(share * len(rows)), replace=False)] = True
    return source[~is_probe], source[is_probe]
