"""Training domains on labels that an operator brought."""

from dataclasses import replace

import numpy as np

from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.networks.add_classes import ClassAddition, wake
from cueline.daemon.learn.workspace import Workspace
from cueline.daemon.progress import Progress
from cueline.daemon.settings import Settings
from cueline.daemon.stream.axis import Axis, spell
from cueline.daemon.stream.plan import approach, extended, spans
from cueline.store.errors import CuelineError
from cueline.store.manifest import Domain, Manifest, Spec
from cueline.store.records import Samples
from cueline.store.store import Store

_EPOCHS = 20
_MIN_STEPS, _MAX_STEPS = 300, 2_000
_REHEARSED = 0.4
"""The weight of old material for the classes that are taught; the new labels' is 1. They outvote
it where they contradict it, and it keeps a few of them from being learnt by heart."""


class FineTuner:
    def __init__(self, store: Store, frontier: Manifest, spec: Spec, settings: Settings) -> None:
        """`spec` may have more classes than the frontier's."""
        widens = spec.classes != frontier.spec.classes
        self._widened = ClassAddition(store.blobs, frontier, spec) if widens else lambda same: same
        self._manifest = self._widened(frontier)
        self._workspace = Workspace(store, self._manifest, settings)
        self._rng = np.random.default_rng(settings.learn.seed)
        self._taught: list[Domain] = []

    def teach(self, samples: Samples, ids: np.ndarray, progress: Progress) -> list[float]:
        """Train each domain that has samples, from the frontier outwards. Returns their names."""
        assert samples.context is not None and samples.y is not None
        axis = Axis.of(self._manifest.spec)
        homes, queues = axis.domain(samples.context), spans(axis, samples.context)
        for done, queue in enumerate(sorted(queues, key=lambda q: approach(self._manifest, q).gap)):
            progress(f"Teaching domain {spell(queue.domain)}", done, len(queues))
            own = samples[homes == queue.domain]
            assert own.y is not None
            place = extended(self._manifest, approach(self._manifest, queue).start, queue)
            examples = Examples.of(own.x, own.y, omits=own.omits)
            self._taught.append(self._train(place, examples, ids[homes == queue.domain]))
            self._manifest = self._manifest.with_domains(self._taught[-1])
        return [queue.domain for queue in queues]

    def applied_to(self, frontier: Manifest) -> Manifest:
        manifest = self._widened(frontier).with_domains(*self._taught)
        cue = self._workspace.refit_cue(manifest, self._rng)
        return replace(manifest, cue=cue, pace=self._manifest.pace)

    def _train(self, place: Domain, taught: Examples, ids: np.ndarray) -> Domain:
        workspace, domain_model, rng = self._workspace, self._workspace.domain_model, self._rng
        memory, order = workspace.load(place), rng.permutation(len(taught))
        taught, ids = replace(taught, x=workspace.fronts(place.front, taught.x))[order], ids[order]
        some = taught.x[: workspace.window]
        strata = domain_model.task.stratum(taught.labels)
        old_ids, anchor = workspace.labelled.load(place.labelled)[0], workspace.anchor(place)
        if not len(memory) and not len(anchor):
            self._require_every_class(place, taught)
        examples = taught.join(*self._rehearsal(place, memory, anchor, strata))
        lr_scale = self._manifest.pace or workspace.search_lr_scale(domain_model.observe(some), rng)
        self._manifest = replace(self._manifest, pace=lr_scale)
        wake(domain_model.networks.head, np.unique(taught.labels).tolist())
        steps = min(domain_model.trainer.steps(_EPOCHS * len(taught), _MIN_STEPS), _MAX_STEPS)
        domain_model.fit(
            examples,
            steps,
            lr_scale * workspace.settings.coss.learning_rate,
            rng,
            workspace.settings.noise,
        )
        if not np.isfinite(domain_model.observe(some).probabilities).all():
            raise CuelineError("Training gave outputs that are not finite. Nothing was changed.")

        # Old samples of a taught class would pull later increments back to what it used to be.
        memory = memory[~np.isin(memory.label, strata)].join(
            ReplayBuffer.labelled(ids, strata, place.centre)
        )
        kept = ~np.isin(old_ids, ids)
        if not domain_model.task.labels_outlast_drift:
            kept &= ~np.isin(domain_model.task.stratum(anchor.labels), strata)
        anchors = [(ids, taught), *([(old_ids[kept], anchor[kept])] if kept.any() else [])]
        place = replace(place, labelled=workspace.labelled.save(*anchors))
        return workspace.save(place, memory[np.argsort(memory.id)], {})

    def _require_every_class(self, place: Domain, taught: Examples) -> None:
        """With nothing to rehearse, a class without labels would be forgotten."""
        shown = set(np.unique(taught.labels).tolist())
        if lacking := [c for i, c in enumerate(self._manifest.spec.classes) if i not in shown]:
            raise CuelineError(
                f"Domain {spell(place.centre)} has no samples to remember {lacking[0]!r} by. Add "
                "some of each class to the file, or first let the model see its stream."
            )

    def _rehearsal(
        self, place: Domain, memory: ReplayBuffer, anchor: Examples, taught: np.ndarray
    ) -> list[Examples]:
        """What the model knew, weighted so that a class without new labels keeps its share."""
        workspace, task = self._workspace, self._workspace.domain_model.task
        if task.labels_outlast_drift and len(anchor):
            return [anchor]
        if not len(memory):
            return []
        replay = workspace.domain_model.observe(
            workspace.fronts(place.front, workspace.inputs[memory.id])
        )
        old = task.pseudo_label(replay, memory, workspace.settings.coss)
        strata = task.stratum(old.labels)
        weight = np.where(np.isin(strata, taught), _REHEARSED, 1) / len(np.unique(taught))
        return [replace(old, weights=weight / np.bincount(strata)[strata])]
