"""Source replay: training on true labels too keeps pseudo-label errors from accumulating."""

from dataclasses import replace

import numpy as np

from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.methods.base import AdaptInput
from cueline.daemon.learn.tasks.base import Task
from cueline.daemon.measure.similarity import downsampled

_MIN_WEIGHT_IN_SOURCE = 0.5
"""The source's minimum weight in the source's own domains. The stream's weight is 1."""


def replayed_source(given: AdaptInput, task: Task, most: int, restyle: bool) -> Examples:
    """Up to `most` labelled samples. A stratum weighs more the more it resembles the window."""
    source = given.source()
    source = source[given.rng.permutation(len(source))[:most]].with_total_weight(1)
    if restyle and source.x.ndim == 4:
        source = task.restyled(source, given.window, given.rng)
    x, truth = source.x, task.stratum(source.labels)
    # Until the stream has filled the replay buffer, there is little else to learn from.
    unfilled = given.buffer.is_source.mean() if len(given.buffer) else 1
    floor = max(task.min_source_weight, unfilled, _MIN_WEIGHT_IN_SOURCE * given.in_source)
    weight, size = np.full(task.strata, floor), len(given.replay)
    if floor < 1:
        weight = _resemblance(given, x[:size], truth[:size], task.strata).clip(floor, 1)
    return replace(source, weights=weight[truth] * source.weights)


def _resemblance(given: AdaptInput, x: np.ndarray, truth: np.ndarray, count: int) -> np.ndarray:
    """For each stratum, how often a window sample's nearest neighbour is in the source.

    The neighbours are the source and the replay buffer, and 1 is the rate expected by chance. A
    neighbour counts only if its stratum agrees, so an upright 6 does not match an inverted 9.
    """
    strata, known = given.window.strata, np.concatenate([x, given.replay.x])
    window, known = downsampled(given.window.x, known), downsampled(known, known)
    nearest = (window @ known.T - np.square(known).sum(1) / 2).argmax(1)
    agrees = (nearest < len(x)) & (truth[np.minimum(nearest, len(x) - 1)] == strata)
    share = np.bincount(strata, agrees, count) / np.maximum(np.bincount(strata, None, count), 1)
    return share * len(known) / len(x)
