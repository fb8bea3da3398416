"""What the daemon does with a domain's new labels: go back to version 1, train, or neither."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cueline.daemon.gate.label_policy import MIN_CLASS_LABELS, is_worse, needs_teaching
from cueline.daemon.measure.similarity import evenly
from cueline.daemon.ops.formatting import counted, percent
from cueline.daemon.ops.labels.scoring import scores, usable_labels
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.versions.commit import Commit
from cueline.daemon.ops.versions.held import retry
from cueline.daemon.ops.versions.rollback import revert_domain
from cueline.daemon.progress import silent
from cueline.daemon.serve.router import Router
from cueline.daemon.serve.runtime import Runtime
from cueline.daemon.stream import labels
from cueline.daemon.stream.labelling import with_given_classes
from cueline.daemon.stream.plan import answering, span_of, window_size
from cueline.daemon.stream.recent import is_held, recent_samples
from cueline.store.errors import ConflictError, CuelineError, LeaseError
from cueline.store.lineage import effective_ancestors
from cueline.store.manifest import Manifest, Spec
from cueline.store.records import HoldKind, Labelled, Provenance, Samples

_POOL_WINDOWS, _MIN_POOL = 4, 300
_NEARBY_WIDTHS = 3.5
_CLASS_EXAMPLES = 200
_TOO_FEW = (
    "A model trained on so few labels would do no better. Give more, or have `cueline teach` "
    "train on them regardless."
)


class LabelJob:
    """One domain's labels. They stay new until a transaction records what came of them."""

    def __init__(self, project: Project, commit: Commit, domain: float) -> None:
        self._project, self._store, self._commit = project, project.store, commit
        self._domain, self._frontier = domain, commit.frontier
        self._name = f"domain {project.axis.name(domain)}"
        self._last = self._store.labels.last_ids()[domain]
        self._given = usable_labels(self._store, self._frontier.spec, [domain])

    def run(self) -> None:
        """Labels go before increments, so those that cannot be used must not be tried for ever."""
        try:
            self._act()
        except ConflictError, LeaseError:
            raise
        except CuelineError as error:
            self._leave(f"The labels in {self._name} could not be used: {error}", "failed")

    def _act(self) -> None:
        if not len(self._given):
            return self._leave(f"The labelled samples in {self._name} are no longer stored.")
        frontier, y = self._frontier, self._given.y
        samples = replace(self._store.ledger.load(self._given.id), y=y)
        assert samples.context is not None
        router = Router(0, frontier, Runtime(self._store.blobs, 2, threads=0))
        (own,), first = answering(frontier, [self._domain]), frontier.first
        live, frozen = (scores(router, model, samples.x, y) for model in (own, first))
        ancestors = effective_ancestors(self._store.versions.all(), self._commit.live.version)
        unseen = ~np.isin(self._given.trained, list(ancestors))
        found = self._comparison(live[unseen], frozen[unseen])
        if is_worse(live[unseen], frozen[unseen]):
            # The labels stay new, since they may yet teach version 1's model.
            return revert_domain(self._project, self._commit, self._domain, samples.context, found)
        if not frontier.spec.task_type.one_label_per_sample:
            return self._teach_images(samples)
        # Only this domain's labels bring a class in, since they must train it here first.
        wider = with_given_classes(self._store, frontier.spec, MIN_CLASS_LABELS)
        spec = labels.with_classes_of(
            labels.typed(y[labels.indices_or_unknown(y, wider) >= 0], wider), frontier.spec
        )
        usable = labels.indices_or_unknown(y, spec) >= 0
        if spec != frontier.spec or needs_teaching(live[usable]):
            return self._teach_classes(spec, self._given[usable], samples.context, found)
        self._leave(f"{found} The model stays as it is.")

    def _comparison(self, live: np.ndarray, frozen: np.ndarray) -> str:
        if not len(live):
            return f"The model of {self._name} was trained on all labels there, so none scores it."
        return (
            f"On {counted(len(live), 'label')} in {self._name}, "
            f"version {self._commit.live.version} gets {percent(live.mean())} % right, "
            f"and version 1 {percent(frozen.mean())} %."
        )

    def _leave(self, message: str, kind: str = "checked") -> None:
        with self._commit.transaction():
            self._store.labels.mark_used(self._domain, self._last)
            self._store.events.add(kind, message)

    def _teach_images(self, samples: Samples) -> None:
        """With masks or boxes."""
        from cueline.daemon.learn.finetune import FineTuner

        samples, spec = labels.encode_for_teaching(samples, self._frontier.spec)
        tuner = FineTuner(self._store, self._frontier, spec, self._project.settings)
        tuner.teach(samples, self._given.id, silent)
        assert samples.context is not None
        self._record(tuner.applied_to, spec, self._given.id, samples.context, {})

    def _teach_classes(self, spec: Spec, own: Labelled, context: np.ndarray, found: str) -> None:
        from cueline.daemon.learn.finetune import FineTuner
        from cueline.daemon.learn.from_labels import Lesson, teach_if_better

        store, axis, known = self._store, self._project.axis, len(self._frontier.spec.classes)
        recent = recent_samples(store, self._domain)
        given = own.join(self._nearby(spec)) if is_held(recent) else own
        size = max(
            _POOL_WINDOWS * window_size(spec, self._project.settings.learn.window), _MIN_POOL
        )
        rest = np.setdiff1d(recent.id, given.id)
        ids = np.concatenate([given.id, rest[evenly(len(rest), size)]])
        samples, y = store.ledger.load(ids), labels.indices_or_unknown(given.y, spec)
        assert samples.context is not None
        context = np.append(context, samples.context[len(given) :])
        span = span_of(axis, self._domain, context)
        lesson = Lesson(span, ids, samples.x, y, len(own), is_held(recent))
        tuner = FineTuner(store, self._frontier, spec, self._project.settings)
        taught = teach_if_better(tuner, lesson, known, self._is_clustered())
        if not len(taught.ids):
            return self._leave(f"{found} {_TOO_FEW}")
        if names := spec.classes[known:]:
            new = Labelled.join(*(store.labels.of_class(str(n), _CLASS_EXAMPLES) for n in names))
            new = new[store.retention.unexpired(new.id)]
            shown = replace(store.ledger.load(new.id), y=labels.indices_or_unknown(new.y, spec))
            tuner.teach_everywhere(shown, new.id)
            taught = replace(taught, ids=np.union1d(taught.ids, new.id))
        self._record(tuner.applied_to, spec, taught.ids, context, taught.readings)

    def _nearby(self, spec: Spec) -> Labelled:
        """Held domains side by side often lie beyond one and the same jump."""
        axis, store = self._project.axis, self._store
        near = [
            domain
            for domain in store.labels.counts()
            if 0 < abs(axis.offset(domain, self._domain)) < _NEARBY_WIDTHS * axis.width
        ]
        found = usable_labels(store, spec, near)
        return found[labels.indices_or_unknown(found.y, spec) >= 0]

    def _is_clustered(self) -> bool:
        """Whether `init` found that similar source samples have the same class."""
        frontier, rehearsal = self._frontier, self._frontier.rehearsal
        if frontier.spec.is_image:
            return rehearsal is None or "coss" in rehearsal.methods
        return frontier.crowding <= self._project.settings.gate.max_crowding

    def _record(
        self,
        applied_to: Callable[[Manifest], Manifest],
        spec: Spec,
        ids: np.ndarray,
        context: np.ndarray,
        readings: dict[str, float],
    ) -> None:
        store, new = self._store, spec.classes[len(self._frontier.spec.classes) :]
        everywhere = new and spec.task_type.one_label_per_sample
        domain = None if everywhere else self._domain
        provenance = Provenance.of(
            context, readings, method="labels", domain=domain, samples=len(ids)
        )
        with self._commit.recording(applied_to, provenance) as (version, live):
            store.versions.move_live(version, live.id, "label", "daemon")
            store.labels.mark_used(self._domain, self._last)
            store.labels.mark_trained(ids, version)
            retry(store, HoldKind.UNLIKE, HoldKind.GROUNDLESS, within=[self._domain])
            added = f" New classes: {', '.join(map(str, new))}." * bool(new)
            learnt = f"learnt {counted(len(ids), 'label')} in {self._name}"
            store.events.add("taught", f"Version {version} {learnt}, and is live.{added}", version)
