"""Starting a project: its config, its store, and version 1."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cueline.daemon import config
from cueline.daemon.gate.limits import Limits
from cueline.daemon.ops.project import Project, operator
from cueline.daemon.ops.setup import backbones, infer_spec
from cueline.daemon.ops.setup.infer_spec import AskWidth, Problem
from cueline.daemon.ops.versions.commit import Drafter
from cueline.daemon.progress import Progress, silent
from cueline.daemon.settings import Settings
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.ingest import ingest
from cueline.store.errors import CuelineError
from cueline.store.manifest import Spec
from cueline.store.records import Provenance, State
from cueline.store.tasks import TASK_TYPES

if TYPE_CHECKING:
    from cueline.daemon.learn.adopt.user_model import UserModel
    from cueline.daemon.learn.networks.parts import Networks
    from cueline.daemon.learn.networks.resnet import ResNet


def init(
    folder: Path,
    source_file: Path | None,
    probes_file: Path | None = None,
    options: config.Tree | None = None,
    ask_width: AskWidth = None,
    progress: Progress = silent,
    model_file: Path | None = None,
) -> Project:
    """`options` are settings to write. A config file already in `folder` supplies the rest."""
    config_file = folder / "config.yaml"
    layers = [config.read(config_file) if config_file.exists() else {}, options or {}]

    def configured() -> Project:
        merged = config.validated(config_file, layers[0], config.environment(), *layers[1:])
        return Project(folder.absolute(), merged)

    project = configured()
    project.check_folders()
    _refuse_existing(project)
    model = _original(model_file, project.settings, progress)
    if source_file:
        problem = infer_spec.from_source(source_file, model, project.settings, ask_width)
    elif model:
        problem = infer_spec.from_model(model, project.settings, ask_width)
    else:
        raise CuelineError("Give --source to train on, --model to adopt, or both.")
    if probes_file:
        problem = problem.with_probes(probes_file, project.settings)
    adopted, found = _adopted(model, problem, project.settings, progress)
    spec = problem.spec
    name = project.settings.model.backbone or spec.task_type.default_backbone
    start = adopted or _backbone(name, spec, progress)
    found |= {"task": spec.task, "void": spec.void, "backbone": None if adopted else name}
    layers.append(
        {"stream": {"domain_width": spec.domain_width, "period": spec.period}, "model": found}
    )

    project = configured()
    project.store.db.migrate()
    project.store.blobs.backend.create()
    # One transaction, so that an interrupted init leaves nothing for the next to trip over.
    with project.store.transaction(patient=True):
        _refuse_existing(project)
        project.stream_folders.prepare()
        _record_first_version(project, problem, start, progress)
        folder.mkdir(parents=True, exist_ok=True)
        project.token()
        config.write(config_file, config.validated(config_file, *layers))
    project.store.ownership.claim()
    return project


def _refuse_existing(project: Project) -> None:
    if project.store.db.exists() and project.store.versions.count():
        if not project.store.db.file:
            raise CuelineError("The database already holds a store. Name another in store.url.")
        raise CuelineError(f"{project.folder} already has a store. Choose another folder.")
    project.store.ownership.require_own_blobs(None)


def _original(path: Path | None, settings: Settings, progress: Progress) -> UserModel | None:
    if path is None:
        for key in settings.model.model_dump(
            exclude={"task", "void", "backbone"}, exclude_none=True
        ):
            raise CuelineError(f"model.{key} is about a model of your own. Give --model too.")
        return None
    if settings.model.backbone not in (None, "none"):
        raise CuelineError("Give --model or --backbone, not both: each supplies the network.")
    if settings.model.task and TASK_TYPES[settings.model.task].output_rank is None:
        raise CuelineError(
            f"A model for --task {settings.model.task} cannot be adopted. Leave out --model."
        )
    progress("Loading the model", 0, 1)
    from cueline.daemon.learn.adopt.user_model import UserModel

    return UserModel(path)


def _adopted(
    model: UserModel | None, problem: Problem, settings: Settings, progress: Progress
) -> tuple[Networks | None, config.Tree]:
    """The model's networks, and the settings that were found for it."""
    if model is None:
        return None, {}
    progress("Splitting the model", 0, 1)
    from cueline.daemon.learn.adopt.convert import adopt

    adopted = adopt(model, problem.spec, problem.source, settings)
    return adopted.networks, adopted.settings.model_dump()


def _backbone(name: str, spec: Spec, progress: Progress) -> ResNet | None:
    if name.lower() == "none":
        return None
    if not spec.is_image:
        raise CuelineError("A backbone takes images, but the source holds feature vectors.")
    weights = backbones.weights_of(name, progress)
    from cueline.daemon.learn.networks.resnet import ResNet

    return ResNet(weights)


def _record_first_version(
    project: Project, problem: Problem, start: Networks | ResNet | None, progress: Progress
) -> None:
    progress("Loading Keras", 0, 1)
    from cueline.daemon.learn.first_version import first_version
    from cueline.daemon.learn.methods import chosen, method_named
    from cueline.daemon.learn.networks.parts import Networks
    from cueline.daemon.learn.workspace import Workspace

    began, store, learn = time.monotonic(), project.store, project.settings.learn
    spec, source, axis = problem.spec, problem.source, Axis.of(problem.spec)
    for name, samples in problem.probes.items():
        ingest(store, samples, axis, State.PROBE, name)
    if source and method_named(chosen(learn.method)).keeps_source:
        ingest(store, source, axis, State.SOURCE, problem.origin)
    ids = store.ledger.entries(State.SOURCE).id
    limits = Limits.of(project.settings.gate)
    manifest = first_version(spec, source, ids, start, store.blobs, learn, limits, progress)
    if len(manifest.domains) > 1:
        rng = np.random.default_rng(learn.seed)
        cue = Workspace(store, manifest, project.settings).refit_cue(manifest, rng)
        manifest = replace(manifest, cue=cue)
    adopted = isinstance(start, Networks)
    provenance = Provenance(method="adopted" if adopted else "source")
    if source and source.context is not None:
        provenance = replace(
            provenance,
            readings={} if spec.is_image else {"crowding": manifest.crowding},
            samples=len(source),
            context_low=float(source.context.min()),
            context_high=float(source.context.max()),
        )
    version = store.versions.add(Drafter(project).draft(manifest, provenance, began), parent=None)
    store.versions.move_live(version, None, "init", operator())
    trained = f"Trained version 1 on {provenance.samples:,} samples."
    store.events.add("init", "Adopted a model as version 1." if adopted else trained, version)
