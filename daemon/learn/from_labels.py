"""Training a domain from a few labels and its unlabelled samples, if that does better."""

from dataclasses import dataclass

import numpy as np

from cueline.daemon.gate.label_policy import is_better_taught
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.finetune import FineTuner, Unlabelled
from cueline.daemon.learn.spreading import best_spread
from cueline.store.records import Queue

_SELF_TRAINING_ROUNDS = 2


@dataclass(frozen=True)
class Lesson:
    span: Queue
    ids: np.ndarray
    """The domain's `own` labelled samples, then those of nearby domains, then unlabelled ones."""
    x: np.ndarray
    y: np.ndarray
    """The class index of each labelled sample."""
    own: int
    held: bool


@dataclass(frozen=True)
class Taught:
    ids: np.ndarray
    """The labels that were trained on; none if the model stays as it is."""
    readings: dict[str, float]


def teach_if_better(tuner: FineTuner, lesson: Lesson, known: int, clustered: bool) -> Taught:
    """The model knows the first `known` classes. Any other is taught, whatever the comparison."""
    workspace, domain, own, y = tuner.workspace, tuner.start(lesson.span), lesson.own, lesson.y
    workspace.load(domain)
    pool = workspace.domain_model.observe(workspace.fronts(domain.front, lesson.x))
    spread = best_spread(pool, y, own)
    correct, old = 1.0 * (pool.labels[:own] == y[:own]), y[:own] < known
    readings = {"parent_on_labels": correct.mean(), "cross_validated": spread.correct.mean()}
    labels, rounds = spread.labels, _SELF_TRAINING_ROUNDS * spread.by_neighbours
    if not is_better_taught(correct[old], spread.correct[old], lesson.held, clustered):
        if old.all():
            return Taught(lesson.ids[:0], readings)
        labels, rounds = np.where(labels >= known, labels, pool.labels), 0
    rest = Unlabelled(lesson.ids[len(y) :], Examples.of(pool.x, labels)[len(y) :], rounds)
    taught = Examples.of(lesson.x[:own], y[:own])
    tuner.train(domain, taught, lesson.ids[:own], rest if len(rest.ids) else None)
    return Taught(lesson.ids[: spread.used], readings)
