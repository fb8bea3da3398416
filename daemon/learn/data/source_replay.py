"""The labelled source as an anchor: while it still resembles the stream, errors cannot pile up."""

from dataclasses import replace

import numpy as np

from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.methods.base import AdaptInput
from cueline.daemon.learn.tasks.base import Task
from cueline.daemon.measure.similarity import downsampled

_AT_HOME = 0.5
"""The least weight of the source in its own domains. The stream's weight is 1."""


def anchor(given: AdaptInput, task: Task, most: int, restyle: bool) -> Examples:
    """Source samples, weighted by each kind's say."""
    source = given.source()
    source = source[given.rng.permutation(len(source))[:most]]
    source = source.weighing(1)
    if restyle and source.x.ndim == 4:
        source = task.restyled(source, given.window, given.rng)
    x, truth = source.x, task.stratum(source.labels)
    # Until the stream has filled the memory, there is little else to learn from.
    unfilled = given.memory.is_source.mean() if len(given.memory) else 1
    least = max(task.min_source_weight, unfilled, _AT_HOME * given.in_source)
    weight, rivals = np.full(task.strata, least), len(given.replay)
    if least < 1:
        weight = _resemblance(given, x[:rivals], truth[:rivals], task.strata).clip(least, 1)
    return replace(source, weights=weight[truth] * source.weights)


def _resemblance(given: AdaptInput, x: np.ndarray, truth: np.ndarray, count: int) -> np.ndarray:
    """For each kind: 1 if its source samples are as near to the window as the replay, or less.

    A neighbour counts only if the kinds agree, so an upright 6 has no say among upside-down 9s.
    """
    strata, known = given.window.strata, np.concatenate([x, given.replay.x])
    window, known = downsampled(given.window.x, known), downsampled(known, known)
    nearest = (window @ known.T - np.square(known).sum(1) / 2).argmax(1)
    agrees = (nearest < len(x)) & (truth[np.minimum(nearest, len(x) - 1)] == strata)
    share = np.bincount(strata, agrees, count) / np.maximum(np.bincount(strata, None, count), 1)
    return share * len(known) / len(x)
