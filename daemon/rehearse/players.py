"""The methods as a rehearsal plays them. Each learns from labelled samples, and then labels a
stream, adapting to each window before it labels it, as a domain's final model has."""

from collections.abc import Iterator

import numpy as np

from cueline.daemon.measure.mixture import Mixture
from cueline.daemon.measure.propagation import propagated
from cueline.daemon.rehearse.stand_in import StandIn
from cueline.daemon.rehearse.trials import WINDOWS, amounts
from cueline.daemon.stream.replay import kept_rows
from cueline.store.records import Samples

_NEIGHBOURS, _DRAWS, _MAX_WINDOW = 10, 3_000, 400


class SelfTraining:
    """COSS on the stand-in network, with a replay buffer of two windows and label propagation."""

    def __init__(self, x: np.ndarray, labels: np.ndarray, classes: int) -> None:
        self._x, self._labels = x, labels
        self._window = min(max(2 * len(x) // 5, 20), _MAX_WINDOW)  # A fifth of the source.
        self._network = StandIn(Samples(x, y=labels), classes)

    def logits(self, x: np.ndarray) -> np.ndarray:
        return self._network.logits(x)

    def follow(self, stream: np.ndarray) -> Iterator[np.ndarray]:
        network, size = self._network, max(len(stream) // WINDOWS, self._window)
        order = np.random.default_rng(0).permutation(len(self._x))
        x, labels, is_source = self._x[order], self._labels[order], np.ones(len(order), bool)
        mix = np.bincount(labels) / len(labels)
        for window in np.array_split(stream, max(len(stream) // size, 1)):
            kept = kept_rows(labels, size, len(mix))
            known = np.flatnonzero(is_source[kept])
            truth, pool = labels[kept][known], network.observe(np.concatenate([x[kept], window]))
            scores = pool.probabilities.copy()
            scores[known] = np.eye(len(mix))[truth]
            labels = propagated(scores, pool.features[:, 0], pool.x, _NEIGHBOURS).argmax(1)
            labels[known] = truth
            x, is_source = pool.x, np.isin(np.arange(len(pool)), known)
            odds = (mix / np.bincount(labels, minlength=len(mix)).clip(1))[labels]
            network = network.trained(x, labels, _DRAWS, odds)
            yield network.observe(window).labels


class Tracking:
    """The tracker's own mixture, without the network that it would teach."""

    def __init__(self, x: np.ndarray, labels: np.ndarray, classes: int) -> None:
        self._columns = amounts(x)
        self._mixture = Mixture.fit(x[:, self._columns], labels, classes)

    def logits(self, x: np.ndarray) -> np.ndarray:
        return self._mixture.logits(x[:, self._columns])

    def follow(self, stream: np.ndarray) -> Iterator[np.ndarray]:
        mixture, x = self._mixture, stream[:, self._columns]
        for rows in mixture.steps(len(x)):
            mixture = mixture.moved(x[rows])
            yield mixture.classify(x[rows])
