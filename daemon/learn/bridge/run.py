"""Trains a bridge from held samples to a candidate. It writes blobs, but never the registry."""

import itertools
from dataclasses import replace

import keras
import numpy as np

from cueline.daemon.gate import bridge
from cueline.daemon.gate import candidate as step_gate
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.gate.reasons import Finding
from cueline.daemon.learn.bridge.base import BridgeInput, BridgeMethod
from cueline.daemon.learn.bridge.shalfs import shalfs
from cueline.daemon.learn.bridge.ssup import ssup
from cueline.daemon.learn.bridge.translator import Translator
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.data.source_replay import replayed_source
from cueline.daemon.learn.methods.base import AdaptInput
from cueline.daemon.learn.networks.front_stage import translated
from cueline.daemon.learn.workspace import Workspace
from cueline.daemon.measure.similarity import evenly
from cueline.daemon.progress import Progress
from cueline.daemon.settings import Settings
from cueline.daemon.stream.bridge_plan import BridgePlan
from cueline.store.errors import CuelineError
from cueline.store.manifest import Manifest
from cueline.store.store import Store

_METHODS: dict[str, BridgeMethod] = {"ssup": ssup, "shalfs": shalfs}
_MIN_NEAR = 20
_GALLERY_SIZE = 60
_BRIDGES_KEPT = 3


class BridgeTrainer:
    def __init__(
        self, store: Store, frontier: Manifest, crossing: BridgePlan, settings: Settings
    ) -> None:
        keras.utils.set_random_seed(settings.learn.seed)
        self._rng = np.random.default_rng([settings.learn.seed, crossing.samples.id[0]])
        self._workspace = Workspace(store, frontier, settings)
        self._blobs, self._limits = store.blobs, Limits.of(settings.gate)
        self._crossing, self._frontier, self._domain = crossing, frontier, crossing.place

    def cross(self, method: str, progress: Progress) -> tuple[dict[str, float], list[Finding]]:
        """Train the candidate. Returns the gate's readings, and any reasons to refuse it."""
        workspace, start, ids = self._workspace, self._domain, self._crossing.samples.id
        buffer = workspace.load(start)
        replay, far = workspace.outputs(start, buffer.id, ids)
        near = self._near_examples(replay, buffer)
        given = self._train_translator(near, workspace.inputs[ids], progress)
        observe = workspace.domain_model.observe
        known = replay if len(replay) >= _MIN_NEAR else observe(given.near.x)
        readings = {"strangeness_before": bridge.mean_ood(far, known, self._limits)}

        progress(f"Crossing with {method}", 0, 1)
        result = _METHODS[method](workspace, given, known.x)

        def outputs(x: np.ndarray) -> ModelOutputs:
            return observe(workspace.fronts(result.front, x))

        # The reference set keeps the near labels, or scrambled classes would look familiar.
        reference = replace(observe(result.reference), embedding_labels=known.embedding_labels)
        far = outputs(given.far)
        readings |= {
            "strangeness": bridge.mean_ood(far, reference, self._limits),
            "mix": bridge.class_mix(far, known, self._limits.min_class_samples),
        }
        result.self_train()
        generated = given.translator.to_far(known.x, self._rng)
        readings |= step_gate.compare(known, outputs(generated), 0, self._limits.min_class_samples)
        far = outputs(given.far)
        readings["finite"] = min(readings["finite"], np.isfinite(far.probabilities).mean().item())
        if self._crossing.is_shared and len(replay):
            same = outputs(workspace.inputs[buffer.id]).labels == replay.labels
            readings["near_agreement"] = float(same.mean())

        gallery = self._gallery(given, known, generated)
        state = dict(start.state if result.front else {}, gallery=gallery)
        place = replace(start, front=result.front)
        self._domain = workspace.save(place, self._replay_buffer(buffer, far), state)
        return readings, bridge.objections(readings, self._limits)

    def applied_to(self, frontier: Manifest) -> Manifest:
        manifest = frontier.with_domains(self._domain)
        cue = self._workspace.refit_cue(manifest, self._rng)
        bridges = (self._domain, *frontier.bridges)[:_BRIDGES_KEPT]
        return replace(manifest, cue=cue, pace=self._frontier.pace, bridges=bridges)

    def _near_examples(self, replay: ModelOutputs, buffer: ReplayBuffer) -> Examples:
        """The labelled set; once the model has drifted from it, the pseudo-labelled replay too."""
        workspace, task, start = self._workspace, self._workspace.domain_model.task, self._domain
        source, parts = workspace.labelled_samples(start), []
        if len(source) and (not len(replay) or buffer.is_source.all()):
            parts.append(source)
        elif len(replay):
            parts.append(
                task.pseudo_label(replay, buffer, workspace.settings.coss).with_total_weight(1)
            )
            if len(source):
                replayed = AdaptInput(False, replay, replay, buffer, lambda: source, {}, self._rng)
                parts.append(replayed_source(replayed, task, len(source), restyle=True))
        if sum(map(len, parts)) < _MIN_NEAR:
            raise CuelineError(
                "The store has too few samples from before the jump to translate to. "
                "Label a few from after it, and use `cueline teach`."
            )
        return Examples.join(*parts)

    def _train_translator(self, near: Examples, far: np.ndarray, progress: Progress) -> BridgeInput:
        workspace, rng, done = self._workspace, self._rng, itertools.count(1)
        near = near[near.weights > 0]
        steps = workspace.bridging.translator_steps
        translator = Translator(near.x[near.drawn(len(near), rng)], far)
        translator.train(steps, rng, lambda: progress("Training the translator", next(done), steps))
        lr_scale = self._frontier.pace or workspace.search_lr_scale(
            workspace.domain_model.observe(near.x[: workspace.window]), rng
        )
        self._frontier = replace(self._frontier, pace=lr_scale)
        needs_both_sides = self._crossing.is_shared or bool(self._frontier.spec.period)
        return BridgeInput(near, far, translator, needs_both_sides, lr_scale, rng)

    def _replay_buffer(self, near: ReplayBuffer, far: ModelOutputs) -> ReplayBuffer:
        """The new replay buffer, which keeps its near samples if the domain has had both sides."""
        shared, ids = self._crossing.is_shared, self._crossing.samples.id
        rows = evenly(len(ids), self._workspace.window) if shared else np.arange(len(ids))
        near = near if shared else ReplayBuffer.none()
        strata = np.concatenate([near.label, far.strata[rows]])
        return near.extended(ids[rows], self._domain.centre, strata)

    def _gallery(self, given: BridgeInput, known: ModelOutputs, generated: np.ndarray) -> str:
        near = evenly(len(known), _GALLERY_SIZE)
        far = given.far[evenly(len(given.far), _GALLERY_SIZE)]
        sides = {"near": known.x[near], "near to far": generated[near], "far": far}
        back = translated(given.translator.to_near, far)
        return self._blobs.put_arrays(sides | {"far to near": back})
