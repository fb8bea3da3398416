"""The methods as a rehearsal plays them. Each learns from labelled samples, and then labels a
stream, adapting to each window before it labels it, as a domain's final model has."""

from collections.abc import Iterator

import numpy as np

from cueline.daemon.measure.mixture import Mixture
from cueline.daemon.measure.propagation import propagated
from cueline.daemon.rehearse.stand_in import StandIn
from cueline.daemon.rehearse.trials import WINDOWS, amounts
from cueline.store.records import Samples

_NEIGHBOURS, _DRAWS, _MAX_WINDOW = 10, 3_000, 400


class SelfTraining:
    """COSS on the stand-in network, with a replay buffer of two windows and label propagation."""

    def __init__(self, x: np.ndarray, labels: np.ndarray, classes: int) -> None:
        self._x, self._labels = x, labels
        self._window = min(max(2 * len(x) // 5, 20), _MAX_WINDOW)  # A fifth of the source.
        self._network = StandIn(Samples(x, y=labels), classes)

    def frozen(self, x: np.ndarray) -> np.ndarray:
        return self._network.observe(x).labels

    def follow(self, stream: np.ndarray) -> Iterator[np.ndarray]:
        network, size = self._network, max(len(stream) // WINDOWS, self._window)
        known = np.random.default_rng(0).permutation(len(self._x))[: 2 * size]
        x, truth = self._x[known], self._labels[known]
        for window in np.array_split(stream, max(len(stream) // size, 1)):
            pool = network.observe(np.concatenate([x, window]))
            scores = pool.probabilities.copy()
            scores[: len(truth)] = np.eye(scores.shape[1])[truth]
            labels = propagated(scores, pool.features[:, 0], pool.x, _NEIGHBOURS).argmax(1)
            labels[: len(truth)] = truth
            network = network.trained(pool.x, labels, _DRAWS)
            yield network.observe(window).labels
            x, truth = pool.x[-2 * size :], truth[max(len(pool) - 2 * size, 0) :]


class Tracking:
    """The tracker's own mixture, without the network that it would teach."""

    def __init__(self, x: np.ndarray, labels: np.ndarray, classes: int) -> None:
        self._columns = amounts(x)
        self._mixture = Mixture.fit(x[:, self._columns], labels, classes)

    def frozen(self, x: np.ndarray) -> np.ndarray:
        return self._mixture.classify(x[:, self._columns])

    def follow(self, stream: np.ndarray) -> Iterator[np.ndarray]:
        mixture, x = self._mixture, stream[:, self._columns]
        for rows in mixture.steps(len(x)):
            mixture = mixture.moved(x[rows])
            yield mixture.classify(x[rows])
