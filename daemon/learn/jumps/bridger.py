"""One bridge, from held samples to a candidate. It writes blobs, but never the registry."""

import itertools
from dataclasses import replace

import keras
import numpy as np

from cueline.daemon.learn import gate as step_gate
from cueline.daemon.learn.anchor import anchor
from cueline.daemon.learn.bench import Bench
from cueline.daemon.learn.examples import Examples
from cueline.daemon.learn.fronts import translated
from cueline.daemon.learn.jumps import gate
from cueline.daemon.learn.jumps.method import Gap, JumpMethod
from cueline.daemon.learn.jumps.shalfs import shalfs
from cueline.daemon.learn.jumps.ssup import ssup
from cueline.daemon.learn.jumps.translator import Translator
from cueline.daemon.learn.memory import Memory
from cueline.daemon.learn.method import Lesson
from cueline.daemon.learn.seen import Seen
from cueline.daemon.measure.similarity import evenly
from cueline.daemon.progress import Progress
from cueline.daemon.settings import Settings
from cueline.daemon.stream.crossing import Crossing
from cueline.store.errors import CuelineError
from cueline.store.manifest import Manifest
from cueline.store.store import Store

_METHODS: dict[str, JumpMethod] = {"ssup": ssup, "shalfs": shalfs}
_LEAST_NEAR = 20
_SHOWN = 60
_REMEMBERED = 3


class Bridger:
    def __init__(
        self, store: Store, frontier: Manifest, crossing: Crossing, settings: Settings
    ) -> None:
        keras.utils.set_random_seed(settings.learn.seed)
        self._rng = np.random.default_rng([settings.learn.seed, crossing.samples.id[0]])
        self._bench = Bench(store, frontier, settings)
        self._blobs, self._gate = store.blobs, settings.gate
        self._crossing, self._frontier, self._domain = crossing, frontier, crossing.place

    def cross(self, method: str, progress: Progress) -> tuple[dict[str, float], list[str]]:
        """The gate's readings of the candidate, and its objections."""
        bench, start, ids = self._bench, self._domain, self._crossing.samples.id
        memory = bench.load(start)
        replay, far = bench.look(start, memory.id, ids)
        gap = self._gap(self._near(replay, memory), bench.inputs[ids], progress)
        known = replay if len(replay) >= _LEAST_NEAR else bench.student.observe(gap.near.x)
        readings = {"strangeness_before": gate.strangeness(far, known)}

        progress(f"Crossing with {method}", 0, 1)
        crossed = _METHODS[method](bench, gap, known.x)

        def seen(x: np.ndarray) -> Seen:
            return bench.student.observe(bench.fronts(crossed.front, x))

        # The landmarks keep the near side's labels, or a scrambled class would pass for itself.
        landmarks = replace(bench.student.observe(crossed.landmarks), site_labels=known.site_labels)
        far = seen(gap.far)
        readings |= {"strangeness": gate.strangeness(far, landmarks), "mix": gate.mix(far, known)}
        crossed.refine()
        there = gap.translator.to_far(known.x, self._rng)
        readings |= step_gate.compare(known, seen(there), 0)
        far = seen(gap.far)
        readings["finite"] = min(readings["finite"], np.isfinite(far.probabilities).mean().item())
        if self._crossing.is_shared and len(replay):
            same = seen(bench.inputs[memory.id]).labels == replay.labels
            readings["near_agreement"] = float(same.mean())

        state = dict(start.state if crossed.front else {}, gallery=self._gallery(gap, known, there))
        place = replace(start, front=crossed.front)
        self._domain = bench.save(place, self._memory(memory, far), state)
        return readings, gate.objections(readings, self._gate)

    def applied_to(self, frontier: Manifest) -> Manifest:
        manifest = frontier.with_domains(self._domain)
        cue = self._bench.refit_cue(manifest, self._rng)
        bridges = (self._domain, *frontier.bridges)[:_REMEMBERED]
        return replace(manifest, cue=cue, pace=self._frontier.pace, bridges=bridges)

    def _near(self, replay: Seen, memory: Memory) -> Examples:
        """The labelled samples, as far as they still resemble the memory; else also that."""
        bench, task, start = self._bench, self._bench.student.task, self._domain
        source, parts = bench.anchor(start), []
        if len(source) and (not len(replay) or memory.is_source.all()):
            parts.append(source)
        elif len(replay):
            parts.append(task.pseudo_label(replay, memory, bench.settings.coss).weighing(1))
            if len(source):
                lesson = Lesson(False, replay, replay, memory, lambda: source, {}, self._rng)
                parts.append(anchor(lesson, task, len(source), restyle=True))
        if sum(map(len, parts)) < _LEAST_NEAR:
            raise CuelineError(
                "The store has too few samples from before the jump to translate to. "
                "Label a few from after it, and use `cueline teach`."
            )
        return Examples.join(*parts)

    def _gap(self, near: Examples, far: np.ndarray, progress: Progress) -> Gap:
        bench, rng, done = self._bench, self._rng, itertools.count(1)
        near = near[near.weights > 0]
        steps = bench.bridging.translator_steps
        translator = Translator(near.x[near.drawn(len(near), rng)], far)
        translator.train(steps, rng, lambda: progress("Training the translator", next(done), steps))
        some = near.x[: bench.window]
        pace = self._frontier.pace or bench.bearable_pace(bench.student.observe(some), rng)
        self._frontier = replace(self._frontier, pace=pace)
        may_go_back = self._crossing.is_shared or bool(self._frontier.spec.period)
        return Gap(near, far, translator, may_go_back, pace, rng)

    def _memory(self, near: Memory, far: Seen) -> Memory:
        """A domain that has had both sides remembers both."""
        shared, ids = self._crossing.is_shared, self._crossing.samples.id
        rows = evenly(len(ids), self._bench.window) if shared else np.arange(len(ids))
        near = near if shared else Memory.none()
        kinds = np.concatenate([near.label, far.kinds[rows]])
        return near.extended(ids[rows], self._domain.centre, kinds)

    def _gallery(self, gap: Gap, known: Seen, there: np.ndarray) -> str:
        near, far = evenly(len(known), _SHOWN), gap.far[evenly(len(gap.far), _SHOWN)]
        sides = {"near": known.x[near], "near to far": there[near], "far": far}
        back = translated(gap.translator.to_near, far)
        return self._blobs.put_arrays(sides | {"far to near": back})
