"""CUEB routing: which domain models answer a sample, and how their answers combine."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cueline.daemon.graph_runner import Graph
from cueline.daemon.routing import distinct_slots
from cueline.daemon.serve.coverage import Coverage
from cueline.daemon.serve.runtime import Runtime
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.validate import BadInputError
from cueline.store.columns import Columns
from cueline.store.manifest import (
    CANDIDATES,
    CONFIDENCE_POWER,
    MIN_WEIGHT,
    Manifest,
    ModelKey,
    Spec,
)
from cueline.store.records import Samples

Answer = Callable[[ModelKey, np.ndarray | slice], np.ndarray]
"""Gives a model's outputs for some rows of a batch."""
_LARGE_SECONDS = 0.002


@dataclass(frozen=True)
class Prediction(Columns):
    label: np.ndarray
    outputs: np.ndarray
    """The model's: class probabilities, or a detector's boxes."""
    domain: np.ndarray
    covered: np.ndarray
    """Whether the answer deserves trust. It is never so from a router without a `Coverage`."""

    def named(self, spec: Spec, size: np.ndarray | None) -> dict[str, np.ndarray]:
        """The arrays that callers get, in their order. `size` is `Samples.size`."""
        own = spec.task_type.named(self.outputs, size)
        return {"label": self.label, **own, "domain": self.domain, "covered": self.covered}


class Router:
    """One version, ready to answer. Safe to share between threads."""

    def __init__(
        self, version: int, manifest: Manifest, runtime: Runtime, coverage: Coverage | None = None
    ) -> None:
        self.version = version
        self.coverage = coverage
        self.spec = manifest.spec
        self.classes = np.array(self.spec.classes)
        self._task = self.spec.task_type
        self.manifest = manifest
        self._runtime = runtime
        self._centres = np.array(list(manifest.domains))
        self._intervals = Axis.of(self.spec).stretches(self._centres)
        self._models = [domain.model_key for domain in manifest.domains.values()]
        self._slots = np.searchsorted(self._centres, manifest.cue.slots)
        self._distinct = distinct_slots(manifest)
        self._may_overrule = bool(self._distinct.any())
        self._loaded: dict[str, Graph] = {}
        self._sample_seconds = math.inf
        self.trunk = self._graph(manifest.graphs["trunk"], manifest.trunk)

    @property
    def has_large_model(self) -> bool:
        return self._is_large(self.manifest.graphs["model"])

    def _is_large(self, graph: str) -> bool:
        """Whether one sample takes so long that several threads gain more than they cost."""
        return self.manifest.timings.get(graph, 0) > _LARGE_SECONDS

    def warm_first(self, latest: float | None) -> None:
        """Load only what the `latest` domain needs."""
        self._cue()
        self._graph(self.manifest.graphs["model"], self._likeliest_first(latest)[0].model)

    def warm(self, latest: float | None = None) -> int:
        """Load every model if the cache holds them all, and return how many the version has.

        Otherwise load those likeliest to be asked: the `latest` domain's, the source's, which
        answers if the drift is undone, and the nearest others. Loading also finds damage early.
        """
        if self.coverage:
            self.coverage.warm()
        keys, graph = self._likeliest_first(latest), self.manifest.graphs["model"]
        fronts = [(key.front.graph, key.front.weights) for key in keys if key.front]
        models = [(graph, key.model) for key in keys]
        distinct = list(dict.fromkeys(models[:1] + fronts + models))
        room = self._runtime.room(self._graph(*models[0]), self.trunk, cue := self._cue())
        # The other half of a full cache stays with the models that requests have been using.
        wanted = distinct if len(distinct) <= room else distinct[: math.ceil(room / 2)]
        loaded = {pair[1]: self._graph(*pair) for pair in wanted}
        self._loaded = {self.manifest.cue.weights: cue}
        self._loaded |= loaded if len(loaded) == len(distinct) else {}
        self._sample_seconds = self.trunk.seconds + sum(
            min((loaded[weights].seconds for _, weights in part if weights in loaded), default=0)
            for part in (fronts, models)
        )
        self._sample_seconds += cue.seconds if self._may_overrule else 0
        return len(distinct)

    def seconds(self, samples: Samples) -> float:
        """The estimated time to predict, if no model needs loading. It is infinite until `warm`."""
        models = 1 if samples.context is not None else min(CANDIDATES, len(self._slots))
        return len(samples.x) * models * self._sample_seconds

    def predict(
        self, x: np.ndarray, context: np.ndarray | None = None, may_load: bool = True
    ) -> Prediction:
        """Route by `context` and the cue head, or by the cue head alone if there is none.

        Without `may_load`, a model that is not loaded raises `NotLoadedError`.
        """
        features = self.trunk(x)
        answer = partial(self.run, x, features, may_load=may_load)
        if context is None:
            outputs, domain = self.by_cue(features, answer)
        else:
            outputs, domain = self.by_context(features, context, answer)
        if not math.isfinite(outputs.sum()):
            raise BadInputError("x holds values so large that the model overflows.")
        covered = self.coverage(x, context, domain) if self.coverage else np.zeros(len(x), bool)
        return Prediction(self.classes[self._task.predicted(outputs)], outputs, domain, covered)

    def run(
        self,
        x: np.ndarray,
        features: np.ndarray,
        model_key: ModelKey,
        rows: np.ndarray | slice,
        may_load: bool = True,
    ) -> np.ndarray:
        """`features` is the trunk's output for `x`. A domain with a front stage recomputes it."""
        model = self._graph(self.manifest.graphs["model"], model_key.model, may_load)
        if (front := model_key.front) is None:
            return model(features[rows])
        return model(self.trunk(self._graph(front.graph, front.weights, may_load)(x[rows])))

    def by_context(
        self, features: np.ndarray, context: np.ndarray, answer: Answer
    ) -> tuple[np.ndarray, np.ndarray]:
        """The context's model answers, unless the cue head's first choice is a distinct domain.

        Then the context is only a prior. Its evidence is that of the likeliest of the domains which
        the cue head cannot tell from it.
        """
        own = self._intervals.find(context)
        if not self._may_overrule:
            return self._one_each(own, answer)
        logits = self._logits(features)
        doubted = self._distinct[own, logits.argmax(1)]
        if not doubted.any():
            return self._one_each(own, answer)
        distinct = self._distinct[own]
        evidence = np.where(distinct, -np.inf, logits).max(1) + math.log(self.manifest.cue.odds)
        scores = np.column_stack([evidence, np.where(distinct & doubted[:, None], logits, -np.inf)])
        domains = np.column_stack([own, np.broadcast_to(self._slots, logits.shape)])
        return self._ensemble(domains, scores, answer)

    def by_cue(self, features: np.ndarray, answer: Answer) -> tuple[np.ndarray, np.ndarray]:
        if len(self._slots) == 1:
            return self._one_each(self._slots.repeat(len(features)), answer)
        logits = self._logits(features)
        return self._ensemble(self._slots[None].repeat(len(logits), 0), logits, answer)

    def _likeliest_first(self, latest: float | None) -> list[ModelKey]:
        source = self.manifest.sources[0]
        offsets = Axis.of(self.spec).offset(
            self._centres, source.centre if latest is None else latest
        )
        nearest = [self._models[domain] for domain in np.abs(offsets).argsort()]
        return [nearest[0], source.model_key, *nearest[1:]]

    def _one_each(self, chosen: np.ndarray, answer: Answer) -> tuple[np.ndarray, np.ndarray]:
        if len(chosen) == 1 or (chosen == chosen[0]).all():
            return answer(self._models[chosen[0]], slice(None)), self._centres[chosen]
        outputs = np.empty((len(chosen), *self.spec.output_shape), np.float32)
        for domain in set(chosen.tolist()):
            rows = (chosen == domain).nonzero()[0]
            outputs[rows] = answer(self._models[domain], rows)
        return outputs, self._centres[chosen]

    def _logits(self, features: np.ndarray) -> np.ndarray:
        return self._cue()(features)[:, : len(self._slots)]

    def _cue(self) -> Graph:
        return self._graph(self.manifest.graphs["cue"], self.manifest.cue.weights)

    def _graph(self, graph: str, weights: str, may_load: bool = True) -> Graph:
        if loaded := self._loaded.get(weights):
            return loaded
        if may_load:
            return self._runtime.graph(graph, weights, self._is_large(graph))
        return self._runtime.cached(graph, weights)

    def _ensemble(
        self, domains: np.ndarray, scores: np.ndarray, answer: Answer
    ) -> tuple[np.ndarray, np.ndarray]:
        """Average the likeliest domains' probabilities, and report the first choice as the domain.

        `scores` are the log-probabilities of each sample's `domains`. Each weight is multiplied by
        max(p) ** CONFIDENCE_POWER, because a model is less confident outside its own domain.
        """
        best = np.arange(len(scores))[:, None], (-scores).argsort(1)[:, :CANDIDATES]
        chosen, top = domains[best], scores[best]
        if not self._task.gives_probabilities:  # Boxes cannot be averaged.
            return self._one_each(chosen[:, 0], answer)
        weights = np.exp(top - top[:, :1])
        weights[weights < MIN_WEIGHT] = 0
        answers = np.zeros((*chosen.shape, *self.spec.output_shape), np.float32)
        used = np.where(weights != 0, chosen, -1)
        for domain in set(used.ravel().tolist()) - {-1}:
            rows, ranks = (used == domain).nonzero()
            answers[rows, ranks] = answer(self._models[domain], rows)
        weight = (weights.T * answers.max(-1).T ** CONFIDENCE_POWER).T
        probabilities = np.einsum("nr...,nr...k->n...k", weight, answers)
        return probabilities / probabilities.sum(-1, keepdims=True), self._centres[chosen[:, 0]]
