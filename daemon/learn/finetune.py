"""Supervised fine-tuning of domains, on the labels that are given to `teach`."""

from dataclasses import replace

import numpy as np

from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.networks.add_classes import ClassAddition, enable_classes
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
_REPLAY_WEIGHT = 0.4
"""The weight of replayed samples of a taught class, where the new labels weigh 1. Replay guards
against overfitting, yet the new labels win where the two disagree."""


class FineTuner:
    def __init__(self, store: Store, frontier: Manifest, spec: Spec, settings: Settings) -> None:
        """`spec` may have more classes than the frontier's."""
        has_new = spec.classes != frontier.spec.classes
        self._add_classes = ClassAddition(store.blobs, frontier, spec) if has_new else lambda m: m
        self._manifest = self._add_classes(frontier)
        self._workspace = Workspace(store, self._manifest, settings)
        self._rng = np.random.default_rng(settings.learn.seed)
        self._taught: list[Domain] = []

    def teach(self, samples: Samples, ids: np.ndarray, progress: Progress) -> list[float]:
        """Train each domain that has samples, from the frontier outwards. Returns their centres."""
        assert samples.context is not None and samples.y is not None
        axis = Axis.of(self._manifest.spec)
        centres, queues = axis.domain(samples.context), spans(axis, samples.context)
        for done, queue in enumerate(sorted(queues, key=lambda q: approach(self._manifest, q).gap)):
            progress(f"Teaching domain {spell(queue.domain)}", done, len(queues))
            own = samples[centres == queue.domain]
            assert own.y is not None
            domain = extended(self._manifest, approach(self._manifest, queue).start, queue)
            examples = Examples.of(own.x, own.y, omits=own.omits)
            self._taught.append(self._train(domain, examples, ids[centres == queue.domain]))
            self._manifest = self._manifest.with_domains(self._taught[-1])
        return [queue.domain for queue in queues]

    def applied_to(self, frontier: Manifest) -> Manifest:
        manifest = self._add_classes(frontier).with_domains(*self._taught)
        cue = self._workspace.refit_cue(manifest, self._rng)
        return replace(manifest, cue=cue, pace=self._manifest.pace)

    def _train(self, domain: Domain, taught: Examples, ids: np.ndarray) -> Domain:
        workspace, model, rng = self._workspace, self._workspace.domain_model, self._rng
        buffer, order = workspace.load(domain), rng.permutation(len(taught))
        taught, ids = replace(taught, x=workspace.fronts(domain.front, taught.x))[order], ids[order]
        window, strata = taught.x[: workspace.window], model.task.stratum(taught.labels)
        old_ids, old = (
            workspace.labelled.load(domain.labelled)[0],
            workspace.labelled_samples(domain),
        )
        if not len(buffer) and not len(old):
            self._require_every_class(domain, taught)
        examples = taught.join(*self._replay(domain, buffer, old, strata))
        lr_scale = self._manifest.pace or workspace.search_lr_scale(model.observe(window), rng)
        self._manifest = replace(self._manifest, pace=lr_scale)
        enable_classes(model.networks.head, np.unique(taught.labels).tolist())
        steps = min(model.trainer.steps(_EPOCHS * len(taught), _MIN_STEPS), _MAX_STEPS)
        learning_rate = lr_scale * workspace.settings.coss.learning_rate
        model.fit(examples, steps, learning_rate, rng, workspace.settings.noise)
        if not np.isfinite(model.observe(window).probabilities).all():
            raise CuelineError("Training gave outputs that are not finite. Nothing was changed.")

        # Old samples of a taught class would make later increments unlearn the new labels.
        buffer = buffer[~np.isin(buffer.label, strata)]
        buffer = buffer.join(ReplayBuffer.labelled(ids, strata, domain.centre))
        kept = ~np.isin(old_ids, ids)
        if not model.task.labels_outlast_drift:
            kept &= ~np.isin(model.task.stratum(old.labels), strata)
        parts = [(ids, taught), *([(old_ids[kept], old[kept])] if kept.any() else [])]
        domain = replace(domain, labelled=workspace.labelled.save(*parts))
        return workspace.save(domain, buffer[np.argsort(buffer.id)], {})

    def _require_every_class(self, domain: Domain, taught: Examples) -> None:
        """With nothing to replay, a class without labels would be forgotten."""
        shown = set(np.unique(taught.labels).tolist())
        if missing := [c for i, c in enumerate(self._manifest.spec.classes) if i not in shown]:
            raise CuelineError(
                f"Domain {spell(domain.centre)} has no samples to remember {missing[0]!r} by. Add "
                "some of each class to the file, or first let the model see its stream."
            )

    def _replay(
        self, domain: Domain, buffer: ReplayBuffer, labelled: Examples, taught: np.ndarray
    ) -> list[Examples]:
        """Old examples, weighted so that a class without new labels is not forgotten."""
        workspace, task = self._workspace, self._workspace.domain_model.task
        if task.labels_outlast_drift and len(labelled):
            return [labelled]
        if not len(buffer):
            return []
        x = workspace.fronts(domain.front, workspace.inputs[buffer.id])
        old = task.pseudo_label(workspace.domain_model.observe(x), buffer, workspace.settings.coss)
        strata = task.stratum(old.labels)
        weight = np.where(np.isin(strata, taught), _REPLAY_WEIGHT, 1) / len(np.unique(taught))
        return [replace(old, weights=weight / np.bincount(strata)[strata])]
