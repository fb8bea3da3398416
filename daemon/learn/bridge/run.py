"""One bridge, from held samples to a candidate. It writes blobs, but never the registry."""

import itertools
from dataclasses import replace

import keras
import numpy as np

from cueline.daemon.gate import bridge
from cueline.daemon.gate import candidate as step_gate
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.gate.reasons import Finding
from cueline.daemon.learn.bridge.base import Gap, JumpMethod
from cueline.daemon.learn.bridge.shalfs import shalfs
from cueline.daemon.learn.bridge.ssup import ssup
from cueline.daemon.learn.bridge.translator import Translator
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.data.source_replay import anchor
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

_METHODS: dict[str, JumpMethod] = {"ssup": ssup, "shalfs": shalfs}
_MIN_NEAR = 20
_SHOWN = 60
_REMEMBERED = 3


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
        """The gate's readings of the candidate, and its objections."""
        workspace, start, ids = self._workspace, self._domain, self._crossing.samples.id
        memory = workspace.load(start)
        replay, far = workspace.look(start, memory.id, ids)
        gap = self._gap(self._near(replay, memory), workspace.inputs[ids], progress)
        known = replay if len(replay) >= _MIN_NEAR else workspace.domain_model.observe(gap.near.x)
        readings = {"strangeness_before": bridge.mean_ood(far, known, self._limits)}

        progress(f"Crossing with {method}", 0, 1)
        crossed = _METHODS[method](workspace, gap, known.x)

        def seen(x: np.ndarray) -> ModelOutputs:
            return workspace.domain_model.observe(workspace.fronts(crossed.front, x))

        # The landmarks keep the near side's labels, or a scrambled class would pass for itself.
        reference = replace(
            workspace.domain_model.observe(crossed.reference),
            embedding_labels=known.embedding_labels,
        )
        far = seen(gap.far)
        readings |= {
            "strangeness": bridge.mean_ood(far, reference, self._limits),
            "mix": bridge.class_mix(far, known, self._limits.min_class_samples),
        }
        crossed.refine()
        there = gap.translator.to_far(known.x, self._rng)
        readings |= step_gate.compare(known, seen(there), 0, self._limits.min_class_samples)
        far = seen(gap.far)
        readings["finite"] = min(readings["finite"], np.isfinite(far.probabilities).mean().item())
        if self._crossing.is_shared and len(replay):
            same = seen(workspace.inputs[memory.id]).labels == replay.labels
            readings["near_agreement"] = float(same.mean())

        state = dict(start.state if crossed.front else {}, gallery=self._gallery(gap, known, there))
        place = replace(start, front=crossed.front)
        self._domain = workspace.save(place, self._memory(memory, far), state)
        return readings, bridge.objections(readings, self._limits)

    def applied_to(self, frontier: Manifest) -> Manifest:
        manifest = frontier.with_domains(self._domain)
        cue = self._workspace.refit_cue(manifest, self._rng)
        bridges = (self._domain, *frontier.bridges)[:_REMEMBERED]
        return replace(manifest, cue=cue, pace=self._frontier.pace, bridges=bridges)

    def _near(self, replay: ModelOutputs, memory: ReplayBuffer) -> Examples:
        """The labelled samples, as far as they still resemble the memory; else also that."""
        workspace, task, start = self._workspace, self._workspace.domain_model.task, self._domain
        source, parts = workspace.anchor(start), []
        if len(source) and (not len(replay) or memory.is_source.all()):
            parts.append(source)
        elif len(replay):
            parts.append(task.pseudo_label(replay, memory, workspace.settings.coss).weighing(1))
            if len(source):
                given = AdaptInput(False, replay, replay, memory, lambda: source, {}, self._rng)
                parts.append(anchor(given, task, len(source), restyle=True))
        if sum(map(len, parts)) < _MIN_NEAR:
            raise CuelineError(
                "The store has too few samples from before the jump to translate to. "
                "Label a few from after it, and use `cueline teach`."
            )
        return Examples.join(*parts)

    def _gap(self, near: Examples, far: np.ndarray, progress: Progress) -> Gap:
        workspace, rng, done = self._workspace, self._rng, itertools.count(1)
        near = near[near.weights > 0]
        steps = workspace.bridging.translator_steps
        translator = Translator(near.x[near.drawn(len(near), rng)], far)
        translator.train(steps, rng, lambda: progress("Training the translator", next(done), steps))
        some = near.x[: workspace.window]
        lr_scale = self._frontier.pace or workspace.search_lr_scale(
            workspace.domain_model.observe(some), rng
        )
        self._frontier = replace(self._frontier, pace=lr_scale)
        may_go_back = self._crossing.is_shared or bool(self._frontier.spec.period)
        return Gap(near, far, translator, may_go_back, lr_scale, rng)

    def _memory(self, near: ReplayBuffer, far: ModelOutputs) -> ReplayBuffer:
        """A domain that has had both sides remembers both."""
        shared, ids = self._crossing.is_shared, self._crossing.samples.id
        rows = evenly(len(ids), self._workspace.window) if shared else np.arange(len(ids))
        near = near if shared else ReplayBuffer.none()
        strata = np.concatenate([near.label, far.strata[rows]])
        return near.extended(ids[rows], self._domain.centre, strata)

    def _gallery(self, gap: Gap, known: ModelOutputs, there: np.ndarray) -> str:
        near, far = evenly(len(known), _SHOWN), gap.far[evenly(len(gap.far), _SHOWN)]
        sides = {"near": known.x[near], "near to far": there[near], "far": far}
        back = translated(gap.translator.to_near, far)
        return self._blobs.put_arrays(sides | {"far to near": back})
