"""Supervised fine-tuning of domains, on the labels that `teach` and `label` are given."""

from dataclasses import dataclass, replace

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
from cueline.store.manifest import Domain, Manifest, ModelKey, Spec
from cueline.store.records import Queue, Samples
from cueline.store.store import Store

_EPOCHS = 20
_MIN_STEPS, _MAX_STEPS = 300, 2_000
_REPLAY_WEIGHT = 0.4
"""The weight of replayed samples of a taught class, where the new labels weigh 1. Replay guards
against overfitting, yet the new labels win where the two disagree."""
_TRUE_SHARE = 0.3
"""The weight of true labels beside those that were spread from them."""
_CLASS_STEPS = 100
"""For a domain that only has to learn a new class."""


@dataclass(frozen=True)
class Unlabelled:
    """A domain's other samples, with the labels that were spread to them."""

    ids: np.ndarray
    examples: Examples
    rounds: int
    """How often the trained model labels them anew, and is trained again."""


class FineTuner:
    def __init__(self, store: Store, frontier: Manifest, spec: Spec, settings: Settings) -> None:
        """`spec` may have more classes than the frontier's."""
        has_new = spec.classes != frontier.spec.classes
        self._add_classes = ClassAddition(store.blobs, frontier, spec) if has_new else lambda m: m
        self._manifest = self._add_classes(frontier)
        self.workspace = Workspace(store, self._manifest, settings)
        self._rng = np.random.default_rng(settings.learn.seed)
        self._blobs, self._task_type = store.blobs, spec.task_type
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
            examples = Examples.of(own.x, own.y, omits=own.omits)
            self.train(self.start(queue), examples, ids[centres == queue.domain])
        return [queue.domain for queue in queues]

    def start(self, span: Queue) -> Domain:
        """The span's domain, with its own model or the nearest."""
        return extended(self._manifest, approach(self._manifest, span).start, span)

    def train(
        self, domain: Domain, taught: Examples, ids: np.ndarray, rest: Unlabelled | None = None
    ) -> None:
        steps = self.workspace.domain_model.trainer.steps(_EPOCHS * len(taught), _MIN_STEPS)
        homes = np.full(len(ids), domain.centre)
        self._keep(self._train(domain, taught, ids, homes, min(steps, _MAX_STEPS), rest))

    def teach_everywhere(self, samples: Samples, ids: np.ndarray) -> None:
        """Give new classes to the domains not trained yet. Those that share a model still do."""
        assert samples.context is not None and samples.y is not None
        taught = Examples.of(samples.x, samples.y)
        homes = Axis.of(self._manifest.spec).domain(samples.context)
        done = {domain.centre for domain in self._taught}
        others = [d for d in self._manifest.domains.values() if d.centre not in done]
        trained: dict[ModelKey, Domain] = {}
        for domain in sorted(others, key=lambda domain: domain.borrowed):
            if (key := domain.model_key) not in trained:
                trained[key] = self._train(domain, taught, ids, homes, _CLASS_STEPS)
            new, known = trained[key], np.unique(taught.labels)
            buffer = _with_labels(self.workspace.load(domain), ids, taught.labels, homes, known)
            memory = self.workspace.trimmed(buffer).save(self._blobs)
            self._keep(
                replace(domain, model=new.model, memory=memory, labelled=new.labelled, state={})
            )

    def applied_to(self, frontier: Manifest) -> Manifest:
        manifest = self._add_classes(frontier).with_domains(*self._taught)
        cue = self.workspace.refit_cue(manifest, self._rng)
        return replace(manifest, cue=cue, pace=self._manifest.pace)

    def _keep(self, domain: Domain) -> None:
        self._taught.append(domain)
        self._manifest = self._manifest.with_domains(domain)

    def _train(
        self,
        domain: Domain,
        taught: Examples,
        ids: np.ndarray,
        homes: np.ndarray,
        steps: int,
        rest: Unlabelled | None = None,
    ) -> Domain:
        """`homes` has the domain that each taught sample lies in."""
        workspace, model = self.workspace, self.workspace.domain_model
        buffer, order = workspace.load(domain), self._rng.permutation(len(taught))
        taught = replace(taught, x=workspace.fronts(domain.front, taught.x))[order]
        ids, strata = ids[order], model.task.stratum(taught.labels)
        old_ids, old = (
            workspace.labelled.load(domain.labelled)[0],
            workspace.labelled_samples(domain),
        )
        if not len(buffer) and not len(old):
            self._require_every_class(domain, taught)
        replayed = self._replay(domain, buffer, old, strata)
        enable_classes(model.networks.head, self._task_type.present(taught.labels).tolist())
        parts, renewed = [(ids, taught)], strata
        if rest:
            guessed = self._fit_beside(taught, ids, rest, replayed, steps)
            parts.append((rest.ids, guessed))
            renewed = np.append(strata, guessed.labels)
        else:
            self._fit(taught.join(*replayed), steps)

        buffer = _with_labels(buffer, ids, strata, homes[order], renewed)
        if rest:  # The true labels go last, where trimming spares them.
            guesses = ReplayBuffer.none().extended(rest.ids, domain.centre, guessed.labels)
            buffer = guesses.join(buffer)
        kept = ~np.isin(old_ids, ids)
        if not model.task.labels_outlast_drift:
            kept &= ~np.isin(model.task.stratum(old.labels), renewed)
        parts += [(old_ids[kept], old[kept])] if kept.any() else []
        return workspace.save(replace(domain, labelled=workspace.labelled.save(*parts)), buffer, {})

    def _fit_beside(
        self,
        taught: Examples,
        ids: np.ndarray,
        rest: Unlabelled,
        replayed: list[Examples],
        steps: int,
    ) -> Examples:
        """Returns the unlabelled samples with the labels that they were last trained on."""
        model, guessed = self.workspace.domain_model, rest.examples
        known = ReplayBuffer.labelled(ids, taught.labels, 0)
        for done in range(rest.rounds + 1):
            if done:
                pool = model.observe(np.concatenate([taught.x, guessed.x]))
                guessed = model.task.pseudo_label(pool, known, self.workspace.settings.coss)
                guessed = Examples.of(guessed.x, guessed.labels)[len(taught) :]
            shares = (
                taught.with_total_weight(_TRUE_SHARE),
                guessed.with_total_weight(1 - _TRUE_SHARE),
            )
            self._fit(Examples.join(*shares, *replayed), steps)
        return guessed

    def _fit(self, examples: Examples, steps: int) -> None:
        workspace, model = self.workspace, self.workspace.domain_model
        window = examples.x[: workspace.window]
        pace = self._manifest.pace or workspace.search_lr_scale(model.observe(window), self._rng)
        self._manifest = replace(self._manifest, pace=pace)
        learning_rate = pace * workspace.settings.coss.learning_rate
        model.fit(examples, steps, learning_rate, self._rng, workspace.settings.noise)
        if not np.isfinite(model.observe(window).probabilities).all():
            raise CuelineError("Training gave outputs that are not finite. Nothing was changed.")

    def _require_every_class(self, domain: Domain, taught: Examples) -> None:
        """With nothing to replay, a class without labels would be forgotten."""
        shown = set(self._task_type.present(taught.labels).tolist())
        if missing := [c for i, c in enumerate(self._manifest.spec.classes) if i not in shown]:
            raise CuelineError(
                f"Domain {spell(domain.centre)} has no samples to remember {missing[0]!r} by. Add "
                "some of each class to the file, or first let the model see its stream."
            )

    def _replay(
        self, domain: Domain, buffer: ReplayBuffer, labelled: Examples, taught: np.ndarray
    ) -> list[Examples]:
        """Old examples, weighted so that a class without new labels is not forgotten."""
        workspace, task = self.workspace, self.workspace.domain_model.task
        if task.labels_outlast_drift and len(labelled):
            return [labelled]
        if not len(buffer):
            return []
        x = workspace.fronts(domain.front, workspace.inputs[buffer.id])
        old = task.pseudo_label(workspace.domain_model.observe(x), buffer, workspace.settings.coss)
        strata = task.stratum(old.labels)
        weight = np.where(np.isin(strata, taught), _REPLAY_WEIGHT, 1) / len(np.unique(taught))
        return [replace(old, weights=weight / np.bincount(strata)[strata])]


def _with_labels(
    buffer: ReplayBuffer,
    ids: np.ndarray,
    strata: np.ndarray,
    homes: np.ndarray,
    renewed: np.ndarray,
) -> ReplayBuffer:
    """Old samples of the `renewed` strata would make later increments unlearn the new labels."""
    buffer = buffer[~np.isin(buffer.label, renewed) & ~np.isin(buffer.id, ids)]
    buffer = buffer.join(ReplayBuffer.labelled(ids, strata, homes))
    return buffer[np.argsort(buffer.id)]
