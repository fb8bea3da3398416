"""Version 1: the built-in networks trained on the labelled source, or an adopted model."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import keras
import numpy as np

from cueline.daemon.gate.drift import fitted_limit
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.margin import boundary_density
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.image_rehearsal import rehearse_images
from cueline.daemon.learn.methods import chosen, method_named
from cueline.daemon.learn.networks.builtin import default_networks
from cueline.daemon.learn.networks.freezing import unfreeze
from cueline.daemon.learn.networks.learning_form import for_learning
from cueline.daemon.learn.networks.parts import Networks, chain
from cueline.daemon.learn.networks.resnet import ResNet
from cueline.daemon.learn.networks.serving_graphs import export_graphs
from cueline.daemon.learn.tasks.base import Task
from cueline.daemon.learn.tasks.registry import task_of
from cueline.daemon.learn.training.domain_model import DomainModel
from cueline.daemon.learn.training.loop import Trainer, batch_size
from cueline.daemon.measure.outliers import clipped
from cueline.daemon.progress import Progress
from cueline.daemon.rehearse.judge import rehearse
from cueline.daemon.settings import LearnSettings
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.plan import spans, window_size
from cueline.store.blobs import Blobs
from cueline.store.manifest import Cue, Domain, Manifest, Spec
from cueline.store.records import Samples

_EPOCHS = 20
_MAX_STEPS = 4_000
_RATE = 3e-3
_BACKBONE_BATCH, _MIN_BACKBONE_STEPS = 64, 150
_BACKBONE_PACE = 0.05
"""The factor on the learning rates of increments. The usual ones would ruin a deep network."""


def first_version(
    spec: Spec,
    source: Samples | None,
    ids: np.ndarray,
    start: Networks | ResNet | None,
    blobs: Blobs,
    settings: LearnSettings,
    limits: Limits,
    progress: Progress,
) -> Manifest:
    """`ids` are the source's rows in the ledger; none if it is not kept. `start` is an adopted
    model or a backbone. The cue head is untrained."""
    keras.utils.set_random_seed(settings.seed)
    rng, window = np.random.default_rng(settings.seed), window_size(spec, settings.window)
    method = method_named(chosen(settings.method))
    adopted, backbone = (None, start) if isinstance(start, ResNet) else (start, None)
    networks, replayable = adopted, np.ones(len(ids), bool)
    if source and not spec.is_image:  # One gross value would otherwise set its column's scale.
        x = clipped(source.x)
        replayable = _replayable(source, x)[: len(ids)]
        source = replace(source, x=x)
    if networks is None:
        assert source is not None
        networks = default_networks(spec, source.x, settings.frozen_trunk, backbone)
    method.require_usable(networks, spec, settings.method)
    if source and backbone:
        _fine_tune(networks, backbone, spec, source, settings, rng, progress)
    elif source and not adopted:
        task = task_of(spec)
        trainer = _trainer(networks, task, task.batch(batch_size(spec)))
        steps = min(trainer.steps(_EPOCHS * len(source), task.min_steps), _MAX_STEPS)
        _train(trainer, steps, _RATE, source, settings, rng, progress)
    domain_model = DomainModel(networks, spec)
    state = method.initial_state(domain_model, source.x, window, blobs, rng) if source else {}
    model = blobs.put_weights(networks.model_weights())
    domains = {
        centre: Domain(centre, model, buffer.save(blobs), low, high, state=state)
        for centre, low, high, buffer in _domains(spec, source, ids, replayable, window, rng)
    }
    crowding = boundary_density(domain_model.observe, source.x, rng) if source else 0.0
    progress("Rehearsing on the source", 0, 1)
    rehearsal = rehearse_images(domain_model, spec, source, settings.coss)
    if source and not spec.is_image:
        answers = domain_model.observe(source.x).labels if adopted else None
        rehearsal = rehearse(source, crowding <= limits.max_boundary_density, answers)
    progress("Exporting the graphs", 0, 1)
    manifest = Manifest(
        spec=spec,
        networks=blobs.put(networks.to_bytes()),
        graphs={name: blobs.put(graph) for name, graph in export_graphs(networks, spec).items()},
        trunk=blobs.put_weights(networks.trunk.get_weights()),
        cue=Cue(blobs.put_weights(networks.cue.get_weights()), (min(domains),)),
        domains=domains,
        crowding=crowding,
        rehearsal=rehearsal,
        base=model,
        pace=None if adopted else _BACKBONE_PACE if backbone else domain_model.task.lr_scale,
    )
    if source is None:
        return manifest
    assert source.y is not None
    strata = domain_model.task.stratum(source.y)
    return replace(manifest, drift_limit=fitted_limit(source.x, strata, window, limits))


def _replayable(source: Samples, clipped_x: np.ndarray) -> np.ndarray:
    """Replay reads samples unclipped, so it omits gross outliers unless a class has no others."""
    assert source.y is not None
    ordinary = (clipped_x == source.x).all(1)
    return ordinary | ~np.isin(source.y, source.y[ordinary])


def _fine_tune(
    networks: Networks,
    backbone: ResNet,
    spec: Spec,
    source: Samples,
    settings: LearnSettings,
    rng: np.random.Generator,
    progress: Progress,
) -> None:
    """All weights train now. Afterwards, those adapt that would in an adopted model."""
    task, copy = task_of(spec).for_batch_norm(), for_learning(networks)
    copy.load_model(networks.model_weights())
    trainer = _trainer(copy, task, task.batch(min(batch_size(spec), _BACKBONE_BATCH)))
    steps = min(trainer.steps(_EPOCHS * len(source), _MIN_BACKBONE_STEPS), task.backbone_steps)
    _train(trainer, steps, task.backbone_rate, source, settings, rng, progress)
    networks.load_model(copy.model_weights())
    added = [layer for layer in networks.encoder.layers if layer not in backbone.layers]
    unfreeze(backbone.layers, added)


def _trainer(networks: Networks, task: Task, batch: int) -> Trainer:
    return Trainer(chain(networks.trunk, networks.encoder, networks.head), task, batch)


def _train(
    trainer: Trainer,
    steps: int,
    peak_lr: float,
    source: Samples,
    settings: LearnSettings,
    rng: np.random.Generator,
    progress: Progress,
) -> None:
    assert source.y is not None
    if settings.opening_epochs:
        steps = trainer.steps(settings.opening_epochs * len(source))
    done = itertools.count(1)

    def advance() -> None:
        progress("Training on the source", next(done), steps)

    examples = Examples.of(source.x, source.y, omits=source.omits)
    trainer.fit(examples, steps, peak_lr, rng, settings.noise, advance)


def _domains(
    spec: Spec,
    source: Samples | None,
    ids: np.ndarray,
    replayable: np.ndarray,
    window: int,
    rng: np.random.Generator,
) -> Iterator[tuple[float, float, float, ReplayBuffer]]:
    """Each source domain's centre, reach, and replay buffer of the samples nearest to it."""
    if source is None:
        yield 0.0, 0.0, 0.0, ReplayBuffer.none()
        return
    assert source.context is not None and source.y is not None
    axis, task, kept = Axis.of(spec), task_of(spec), len(ids)
    homes, order = axis.domain(source.context), rng.permutation(kept)
    labelled = ReplayBuffer.labelled(ids, task.stratum(source.y[:kept]), homes[:kept])
    shuffled = labelled[order[replayable[order]]]
    for span in spans(axis, source.context):
        nearest_last = np.argsort(-np.abs(axis.offset(shuffled.domain, span.domain)), kind="stable")
        buffer = shuffled[nearest_last].trimmed(window, task.strata)
        yield span.domain, span.low, span.high, buffer[np.argsort(buffer.id)]
