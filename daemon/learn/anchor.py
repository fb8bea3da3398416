"""The labelled source as an anchor: while it still resembles the stream, errors cannot pile up."""

from dataclasses import replace

import numpy as np

from cueline.daemon.learn.examples import Examples
from cueline.daemon.learn.method import Lesson
from cueline.daemon.learn.task import Task
from cueline.daemon.measure.similarity import sketch

_AT_HOME = 0.5
"""The least weight of the source in its own domains. The stream's weight is 1."""


def anchor(lesson: Lesson, task: Task, most: int, restyle: bool) -> Examples:
    """Source samples, weighted by each kind's say."""
    source = lesson.source()
    source = source[lesson.rng.permutation(len(source))[:most]]
    source = source.weighing(1)
    if restyle and source.x.ndim == 4:
        source = task.restyled(source, lesson.window, lesson.rng)
    x, truth = source.x, task.kind(source.labels)
    # Until the stream has filled the memory, there is little else to learn from.
    unfilled = lesson.memory.is_source.mean() if len(lesson.memory) else 1
    least = max(task.least_anchor, unfilled, _AT_HOME * lesson.in_source)
    say, rivals = np.full(task.kinds, least), len(lesson.replay)
    if least < 1:
        say = _resemblance(lesson, x[:rivals], truth[:rivals], task.kinds).clip(least, 1)
    return replace(source, weights=say[truth] * source.weights)


def _resemblance(lesson: Lesson, x: np.ndarray, truth: np.ndarray, count: int) -> np.ndarray:
    """For each kind: 1 if its source samples are as near to the window as the replay, or less.

    A neighbour counts only if the kinds agree, so an upright 6 has no say among upside-down 9s.
    """
    kinds, known = lesson.window.kinds, np.concatenate([x, lesson.replay.x])
    window, known = sketch(lesson.window.x, known), sketch(known, known)
    nearest = (window @ known.T - np.square(known).sum(1) / 2).argmax(1)
    agrees = (nearest < len(x)) & (truth[np.minimum(nearest, len(x) - 1)] == kinds)
    share = np.bincount(kinds, agrees, count) / np.maximum(np.bincount(kinds, None, count), 1)
    return share * len(known) / len(x)
