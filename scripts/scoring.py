"""Scores beside version 1's, and the test for harm. None of it rests on cueline's own measures."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from forms import Arrays
from scenarios.base import UNSCORED, Scenario, join, take

from cueline.daemon.stream.axis import Axis

Figures = dict[str, Any]
Predict = Callable[[Arrays], np.ndarray]
"""Gives the labels of `x`, with the help of `context` if there is one."""
MEASURES = ("accuracy", "balanced")
_REPLAYED = 20_000
"""At most so many of the stream's samples are predicted again at the end."""


def compare(
    truth: np.ndarray, frozen: np.ndarray, adapted: np.ndarray, void: Any = None
) -> Figures:
    """Both models' accuracy and balanced accuracy in %, with the standard error of the difference.

    The error is McNemar's, the root of the summed squares of the paired differences. Unlike a
    sample variance, it is not zero for a class of one sample. A whole mask counts as one sample.
    """
    truth, frozen, adapted = (each.reshape(len(truth), -1) for each in (truth, frozen, adapted))
    scored = is_scored(truth, void)
    if not scored.any():
        return {"n": 0}
    _, index, counts = np.unique(truth[scored], return_inverse=True, return_counts=True)
    weights = {"accuracy": 100 / len(index), "balanced": 100 / (len(counts) * counts[index])}
    figures: Figures = {"n": int(scored.any(1).sum())}
    for measure, weight in weights.items():
        before, after = (
            np.bincount(scored.nonzero()[0], weight * (found == truth)[scored])
            for found in (frozen, adapted)
        )
        error = float(np.linalg.norm(after - before))
        figures[measure] = {"frozen": before.sum(), "adapted": after.sum(), "error": error}
    return figures


def is_scored(truth: np.ndarray, void: Any = None) -> np.ndarray:
    return (truth != UNSCORED) & (truth != (UNSCORED if void is None else void))


def losses(figures: Figures) -> Iterator[Figures]:
    """The harmful ones: those of over a point, and of over two standard errors."""
    for measure in MEASURES if figures["n"] else ():
        pair = figures[measure]
        loss = round(pair["frozen"] - pair["adapted"], 9)
        if loss > max(1, 2 * pair["error"]):
            yield {"measure": measure, "loss": loss, "error": pair["error"], "n": figures["n"]}


def harm(scores: dict[str, Figures]) -> list[Figures]:
    """Every harmful loss, over a whole set of samples (`domain` is None) or in one domain."""
    return [
        {"where": where, "domain": part.get("domain")} | loss
        for where, whole in scores.items()
        for part in (whole, *whole["domains"])
        for loss in losses(part)
    ]


def thinned(count: int, most: int) -> np.ndarray:
    """Row numbers, evenly spread."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


class Judge:
    """Scores an adapted model on one scenario. Version 1 answers each sample only once."""

    def __init__(self, scenario: Scenario, axis: Axis, frozen: Predict) -> None:
        self._scenario, self.axis, self._void = scenario, axis, scenario.options.get("void")
        self.stream = join(scenario.files) if scenario.files else {}
        self.frozen_stream = frozen(self.stream) if self.stream else np.empty(0)
        self._frozen_tests = {name: frozen(self._asked(name)) for name in scenario.tests}

    def over_stream(self, served: list[np.ndarray], final: Predict) -> dict[str, Figures]:
        """The second score shows harm at the end in the domains where no test lies."""
        if not self.stream:
            return {}
        rows = thinned(len(self.frozen_stream), _REPLAYED)
        again = take(self.stream, rows)
        return {
            "as served": self.as_served(served),
            "stream at the end": self._score(again, self.frozen_stream[rows], final(again)),
        }

    def as_served(self, answers: list[np.ndarray]) -> Figures:
        return self._score(self.stream, self.frozen_stream, np.concatenate(answers))

    def on_tests(self, adapted: Predict, suffix: str = "") -> dict[str, Figures]:
        return {
            name + suffix: self._score(test, self._frozen_tests[name], adapted(self._asked(name)))
            for name, test in self._scenario.tests.items()
        }

    def _asked(self, name: str) -> Arrays:
        test = self._scenario.tests[name]
        return {"x": test["x"]} if name.startswith("cue") else test

    def _score(self, samples: Arrays, frozen: np.ndarray, adapted: np.ndarray) -> Figures:
        truth, domains = samples["y"], self.axis.domain(samples.get("context", []))
        figures = compare(truth, frozen, adapted, self._void) | {"domains": []}
        for domain in np.unique(domains).tolist():
            there = (each[domains == domain] for each in (truth, frozen, adapted))
            figures["domains"].append({"domain": domain} | compare(*there, self._void))
        if truth.ndim > 1:
            figures["miou"] = self._iou(truth, frozen, adapted, None)
        if self._scenario.watched is not None:
            figures["watched_iou"] = self._iou(truth, frozen, adapted, [self._scenario.watched])
        return figures

    def _iou(
        self, truth: np.ndarray, frozen: np.ndarray, adapted: np.ndarray, classes: list[int] | None
    ) -> Figures:
        from sklearn.metrics import jaccard_score

        scored = is_scored(truth, self._void)
        return {
            name: 100 * jaccard_score(truth[scored], found[scored], labels=classes, average="macro")
            for name, found in {"frozen": frozen, "adapted": adapted}.items()
        }
