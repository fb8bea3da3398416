"""CUEB routing: which domain models answer a sample, and how their answers combine."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cueline.daemon.serve.runtime import Runtime
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.validate import BadInputError
from cueline.store.columns import Columns
from cueline.store.manifest import CANDIDATES, LEAST_WEIGHT, SURENESS, Manifest

Answer = Callable[[str, np.ndarray | slice], np.ndarray]
"""Gives a model's class probabilities for some rows of a batch."""


@dataclass(frozen=True)
class Prediction(Columns):
    label: np.ndarray
    probabilities: np.ndarray
    domain: np.ndarray


class Router:
    """One version, ready to answer. Safe to share between threads."""

    def __init__(self, version: int, manifest: Manifest, runtime: Runtime) -> None:
        self.version = version
        self.spec = manifest.spec
        self.classes = np.array(self.spec.classes)
        self._manifest = manifest
        self._runtime = runtime
        self._axis = Axis.of(self.spec)
        self._centres = np.array(list(manifest.domains))
        self._models = [domain.model for domain in manifest.domains.values()]
        self._slots = np.searchsorted(self._centres, manifest.cue.slots)
        self.trunk = runtime.graph(manifest.graphs["trunk"], manifest.trunk)

    def warm(self) -> None:
        """Load all that the cache has room for, so that damage shows before a request does."""
        self._runtime.graph(self._manifest.graphs["cue"], self._manifest.cue.weights)
        for model in list(dict.fromkeys(self._models))[: self._runtime.capacity]:
            self._runtime.graph(self._manifest.graphs["model"], model)

    def predict(self, x: np.ndarray, context: np.ndarray | None = None) -> Prediction:
        """Route by `context`, or by the cue head where there is none."""
        features = self.trunk(x)

        def answer(model: str, rows: np.ndarray | slice) -> np.ndarray:
            return self.run(model, features[rows])

        if context is None:
            probabilities, domain = self.by_cue(features, answer)
        else:
            probabilities, domain = self.by_context(context, answer)
        if not np.isfinite(probabilities).all():
            raise BadInputError("x holds values so large that the model overflows.")
        return Prediction(self.classes[probabilities.argmax(-1)], probabilities, domain)

    def run(self, model: str, features: np.ndarray) -> np.ndarray:
        return self._runtime.graph(self._manifest.graphs["model"], model)(features)

    def by_context(self, context: np.ndarray, answer: Answer) -> tuple[np.ndarray, np.ndarray]:
        chosen = self._axis.nearest(context, self._centres)
        if (chosen == chosen[0]).all():
            return answer(self._models[chosen[0]], slice(None)), self._centres[chosen]
        return self._blend(chosen[:, None], np.ones((len(chosen), 1), np.float32), answer)

    def by_cue(self, features: np.ndarray, answer: Answer) -> tuple[np.ndarray, np.ndarray]:
        cue = self._runtime.graph(self._manifest.graphs["cue"], self._manifest.cue.weights)
        logits = cue(features)[:, : len(self._slots)]
        likeliest = np.argsort(-logits, axis=1)[:, :CANDIDATES]
        top = np.take_along_axis(logits, likeliest, axis=1)
        weights = np.exp(top - top[:, :1])
        weights[weights < LEAST_WEIGHT] = 0
        return self._blend(self._slots[likeliest], weights, answer)

    def _blend(
        self, chosen: np.ndarray, weights: np.ndarray, answer: Answer
    ) -> tuple[np.ndarray, np.ndarray]:
        """Average the chosen domains' answers by weight; name the first choice as the domain.

        A model is less sure outside its own domain, which makes its confidence a second cue.
        """
        probabilities = np.zeros((len(chosen), *self.spec.output_shape), np.float32)
        used = weights != 0
        for domain in sorted(set(chosen[used].tolist())):
            rows, ranks = np.nonzero(used & (chosen == domain))
            answers = answer(self._models[domain], rows)
            say = weights[rows, ranks] * answers.max(-1).T ** SURENESS
            probabilities[rows] += (say * answers.T).T
        return probabilities / probabilities.sum(-1, keepdims=True), self._centres[chosen[:, 0]]
