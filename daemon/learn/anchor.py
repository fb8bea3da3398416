"""The labelled source as an anchor: while it still resembles the stream, errors cannot pile up."""

import numpy as np

from cueline.daemon.learn.method import Lesson
from cueline.daemon.learn.restyle import restyled
from cueline.daemon.learn.similarity import sketch
from cueline.daemon.learn.trainer import Examples

_AT_HOME = 0.5
"""The least weight of the source in its own domains. The stream's weight is 1."""


def anchor(lesson: Lesson, labels: np.ndarray, most: int, restyle: bool) -> Examples:
    """Source samples, weighted by each class's say. `labels` are the window's."""
    source = lesson.source()
    source = source[lesson.rng.permutation(len(source))[:most]]
    if not len(source) or not len(lesson.replay):
        return source
    x = restyled(source, lesson.window, lesson.rng) if restyle and source.x.ndim == 4 else source.x
    # Until the stream has filled the memory, there is little else to learn from.
    least = max(lesson.memory.is_source.mean(), _AT_HOME * lesson.in_source)
    rivals = len(lesson.replay)
    say = _resemblance(lesson, labels, x[:rivals], source.labels[:rivals]).clip(least, 1)
    return Examples(x, source.labels, say[source.labels] / len(source))


def _resemblance(
    lesson: Lesson, labels: np.ndarray, x: np.ndarray, truth: np.ndarray
) -> np.ndarray:
    """For each class: 1 if its source samples are as near to the window as the replay, or less.

    A neighbour counts only if the labels agree, so an upright 6 has no say among upside-down 9s.
    """
    known = np.concatenate([x, lesson.replay.x])
    window, known = sketch(lesson.window.x, known), sketch(known, known)
    nearest = (window @ known.T - np.square(known).sum(1) / 2).argmax(1)
    agrees = (nearest < len(x)) & (truth[np.minimum(nearest, len(x) - 1)] == labels)
    classes = lesson.window.probabilities.shape[1]
    share = np.bincount(labels, agrees, classes) / np.maximum(np.bincount(labels, None, classes), 1)
    return share * len(known) / len(x)
