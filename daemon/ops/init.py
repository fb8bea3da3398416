"""Starting a project: its config, its store, and version 1."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from cueline.daemon import config
from cueline.daemon.ops.drafts import Drafter
from cueline.daemon.ops.project import Project, operator
from cueline.daemon.progress import Progress, silent
from cueline.daemon.settings import DataSettings, Settings, StreamSettings
from cueline.daemon.stream import files
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.ingest import ingest
from cueline.daemon.stream.validate import BadInputError, class_indices
from cueline.store.errors import CuelineError
from cueline.store.layout import Layout
from cueline.store.manifest import Spec
from cueline.store.records import Account, Samples, State

_PROBE_SHARE = 0.05
_MOST_PROBES = 1_000
_MOST_CLASSES = 1_000
_MOST_SOURCE_DOMAINS = 2_000


def init(
    folder: Path,
    source_file: Path,
    probes_file: Path | None = None,
    options: config.Tree | None = None,
    ask_width: Callable[[], float] | None = None,
    progress: Progress = silent,
) -> Project:
    """`options` are settings to write. A config file already in `folder` supplies the rest."""
    config_file = folder / "config.yaml"
    written = config.read(config_file) if config_file.exists() else {}
    options = options or {}
    project = Project(
        folder.absolute(), config.validated(config_file, written, config.environment(), options)
    )
    project.check_folders()
    _refuse_existing(project)
    learn, stream = project.settings.learn, project.settings.stream
    if learn.frozen_trunk and learn.method != "coss":
        raise CuelineError("IADA trains the encoder, which a frozen trunk lacks. Use coss.")

    source, classes, layout = _read_source(source_file, project.settings)
    width = _domain_width(stream, source, ask_width)
    source, kept_back = _keep_back(source, np.random.default_rng(learn.seed))
    spec = Spec(source.x.shape[1:], classes, width, stream.period, len(source), layout=layout)
    _refuse_too_many_domains(spec, source)
    probes = {source_file.name: kept_back}
    if probes_file:
        probes[f"probes {probes_file.name}"] = _read_probes(
            probes_file, spec, source, project.settings.data
        )

    axis = {"stream": {"domain_width": width, "period": stream.period}}
    settings = config.validated(config_file, written, options, axis)
    project.inbox.mkdir(parents=True, exist_ok=True)
    project.store.db.create()
    # One transaction, so that an interrupted init leaves nothing for the next to trip over.
    with project.store.transaction():
        _refuse_existing(project)
        _record_first_version(project, spec, source, source_file.name, probes, progress)
        folder.mkdir(parents=True, exist_ok=True)
        config_file.write_text(config.render(settings), encoding="utf-8")
    return project


def _refuse_existing(project: Project) -> None:
    if project.store.db.exists() and project.store.versions.count():
        raise CuelineError(f"{project.folder} already has a store. Choose another folder.")


def _read_source(path: Path, settings: Settings) -> tuple[Samples, tuple[int | str, ...], Layout]:
    """The source in context order with class indices for labels, and the classes."""
    source, layout = files.read_source(path, settings.data, settings.stream.period)
    assert source.y is not None
    classes, indices = np.unique(source.y, return_inverse=True)
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise BadInputError(
            f"{path.name}: y has {len(classes):,} different labels; "
            f"a source needs from 2 to {_MOST_CLASSES:,} classes."
        )
    context = np.zeros(len(source)) if source.context is None else source.context
    ordered = Samples(source.x, context, indices)[np.argsort(context, kind="stable")]
    return ordered, tuple(classes.tolist()), layout


def _read_probes(path: Path, spec: Spec, source: Samples, data: DataSettings) -> Samples:
    probes = files.read_labelled(path, spec, data)
    assert probes.y is not None
    probes = replace(probes, y=class_indices(probes.y, spec))
    if probes.context is not None:
        return probes
    if np.any(source.context):
        raise BadInputError(f"{path.name}: probes need a context, as the source has one.")
    return replace(probes, context=np.zeros(len(probes)))


def _domain_width(
    stream: StreamSettings, source: Samples, ask: Callable[[], float] | None
) -> float:
    assert source.context is not None
    derived = stream.period / 24 if stream.period else float(f"{np.ptp(source.context):.6g}")
    if not (width := stream.domain_width or derived or (ask and ask())):
        raise CuelineError(
            "The source covers no range of context, so the width of a domain cannot be derived. "
            "Give --domain-width: how much context one model should cover, such as 10 (degrees), "
            "or a number of samples if your stream has no context."
        )
    if stream.period and width > stream.period:
        raise CuelineError(f"The domain width {width:g} is larger than the period. Lower it.")
    return width


def _refuse_too_many_domains(spec: Spec, source: Samples) -> None:
    assert source.context is not None
    if (count := len(np.unique(Axis.of(spec).domain(source.context)))) > _MOST_SOURCE_DOMAINS:
        raise CuelineError(
            f"With width {spec.domain_width:g} the source spans {count:,} domains, over the "
            f"limit of {_MOST_SOURCE_DOMAINS:,}. Give a larger --domain-width."
        )


def _keep_back(source: Samples, rng: np.random.Generator) -> tuple[Samples, Samples]:
    """Split off probes, the same share of each class, so a rare class keeps its few samples."""
    assert source.y is not None
    share = min(_PROBE_SHARE, _MOST_PROBES / len(source))
    is_probe = np.zeros(len(source), bool)
    for label in np.unique(source.y):
        rows = np.flatnonzero(source.y == label)
        is_probe[rng.choice(rows, round(share * len(rows)), replace=False)] = True
    return source[~is_probe], source[is_probe]


def _record_first_version(
    project: Project,
    spec: Spec,
    source: Samples,
    origin: str,
    probes: dict[str, Samples],
    progress: Progress,
) -> None:
    progress("Loading Keras", 0, 1)
    from cueline.daemon.learn.learner import Learner
    from cueline.daemon.learn.source import train_source

    assert source.context is not None
    began, store, axis, learn = (
        time.monotonic(),
        project.store,
        Axis.of(spec),
        project.settings.learn,
    )
    for name, samples in probes.items():
        ingest(store, samples, axis, State.PROBE, name)
    if learn.method != "iada-sdm":
        ingest(store, source, axis, State.SOURCE, origin)
    ids = store.ledger.entries(State.SOURCE).id
    manifest = train_source(spec, source, ids, store.blobs, learn, progress)
    if len(manifest.domains) > 1:
        learner = Learner(store, manifest, project.settings)
        manifest = replace(
            manifest, cue=learner.refit_cue(manifest, np.random.default_rng(learn.seed))
        )
    account = Account(
        method="source",
        readings={} if spec.is_image else {"crowding": manifest.crowding},
        samples=len(source),
        context_low=float(source.context.min()),
        context_high=float(source.context.max()),
    )
    version = store.versions.add(Drafter(project).draft(manifest, account, began), parent=None)
    store.versions.move_live(version, None, "init", operator())
    store.events.add("init", f"Trained version {version} on {len(source):,} samples.", version)
