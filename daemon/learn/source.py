"""Version 1: the default networks, trained on the labelled source."""

import itertools
from collections.abc import Iterator

import keras
import numpy as np

from cueline.daemon.learn.export import export_graphs
from cueline.daemon.learn.generator import Generator
from cueline.daemon.learn.ground import crowding
from cueline.daemon.learn.memory import Memory
from cueline.daemon.learn.method import Observer
from cueline.daemon.learn.networks import Networks, chain, default_networks
from cueline.daemon.learn.trainer import Examples, Trainer, batch_size
from cueline.daemon.progress import Progress
from cueline.daemon.settings import LearnSettings
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.plan import window_size
from cueline.store.blobs import Blobs
from cueline.store.manifest import Cue, Domain, Manifest, Spec
from cueline.store.records import Samples

_EPOCHS = 20
_LEAST_STEPS, _MOST_STEPS = 500, 4_000
_RATE = 3e-3


def train_source(
    spec: Spec,
    source: Samples,
    ids: np.ndarray,
    blobs: Blobs,
    settings: LearnSettings,
    progress: Progress,
) -> Manifest:
    """`ids` are the source's rows in the ledger; none if it is not kept. The cue is untrained."""
    assert source.y is not None
    keras.utils.set_random_seed(settings.seed)
    rng = np.random.default_rng(settings.seed)
    networks = default_networks(spec, source.x, settings.frozen_trunk)
    _fit(networks, spec, Examples.evenly(source.x, source.y), settings, rng, progress)
    observe, state = Observer(networks), {}
    if settings.method == "iada-sdm":
        features = observe(source.x).features
        state["generator"] = Generator.fit(features, source.y, len(spec.classes)).save(blobs)
    model = blobs.put_weights(networks.model_weights())
    window = window_size(spec, settings.window)
    domains = {
        centre: Domain(centre, model, memory.save(blobs), low, high, state=state)
        for centre, low, high, memory in _domains(spec, source, ids, window, rng)
    }
    return Manifest(
        spec=spec,
        networks=blobs.put(networks.to_bytes()),
        graphs={name: blobs.put(graph) for name, graph in export_graphs(networks).items()},
        trunk=blobs.put_weights(networks.trunk.get_weights()),
        cue=Cue(blobs.put_weights(networks.cue.get_weights()), (min(domains),)),
        domains=domains,
        crowding=0.0 if spec.is_image else crowding(observe, source.x, rng),
    )


def _fit(
    networks: Networks,
    spec: Spec,
    examples: Examples,
    settings: LearnSettings,
    rng: np.random.Generator,
    progress: Progress,
) -> None:
    trainer = Trainer(chain(networks.trunk, networks.encoder, networks.head), batch_size(spec))
    if settings.opening_epochs:
        steps = trainer.steps(settings.opening_epochs * len(examples))
    else:
        steps = min(trainer.steps(_EPOCHS * len(examples), _LEAST_STEPS), _MOST_STEPS)
    done = itertools.count(1)

    def advance() -> None:
        progress("Training on the source", next(done), steps)

    trainer.fit(examples, steps, _RATE, rng, settings.noise, advance)


def _domains(
    spec: Spec, source: Samples, ids: np.ndarray, window: int, rng: np.random.Generator
) -> Iterator[tuple[float, float, float, Memory]]:
    """Each source domain's centre, reach, and memory of the samples in or nearest to it."""
    assert source.context is not None and source.y is not None
    axis = Axis.of(spec)
    homes = axis.domain(source.context)
    kept = len(ids)
    everything = Memory(ids, source.y[:kept], homes[:kept], np.ones(kept, bool))
    shuffled = everything[rng.permutation(kept)]
    for centre in np.unique(homes).tolist():
        offsets = axis.offset(source.context[homes == centre], centre)
        nearest_last = np.argsort(-np.abs(axis.offset(shuffled.domain, centre)), kind="stable")
        memory = shuffled[nearest_last].trimmed(window, len(spec.classes))
        yield centre, float(offsets.min()), float(offsets.max()), memory[np.argsort(memory.id)]
