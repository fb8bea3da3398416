"""How right predictions are: accuracy for samples, and mIoU and average precision for pixels."""

from collections import defaultdict

import numpy as np

from cueline.daemon.measure.continual import mean

_BINS = 10_000


class Tally:
    """Counts by domain and class, added batch by batch. A label that is no class is void."""

    def __init__(self, classes: int, per_pixel: bool) -> None:
        self._classes = classes
        self._per_pixel = per_pixel
        self._counts: dict[float, np.ndarray] = defaultdict(lambda: np.zeros((3, classes), int))

    def add(self, truth: np.ndarray, predicted: np.ndarray, domains: np.ndarray) -> None:
        for domain in np.unique(domains).tolist():
            true, said = truth[domains == domain], predicted[domains == domain]
            true, said = true[true < self._classes], said[true < self._classes]
            parts = (true[true == said], true, said)
            self._counts[domain] += [np.bincount(part, minlength=self._classes) for part in parts]

    @property
    def domains(self) -> list[float]:
        """Those with any label that is not void."""
        return sorted(domain for domain, counts in self._counts.items() if counts.any())

    def score(self, domain: float | None = None) -> float:
        return float(mean(self.iou(domain))) if self._per_pixel else self.accuracy(domain)

    def accuracy(self, domain: float | None = None) -> float:
        right, true, _ = self._of(domain)
        return float(right.sum() / true.sum())

    def iou(self, domain: float | None = None) -> np.ndarray:
        """Intersection over union for each class; NaN for one that is neither true nor said."""
        right, true, said = self._of(domain)
        union = true + said - right
        return np.divide(right, union, out=np.full(self._classes, np.nan), where=union > 0)

    def _of(self, domain: float | None) -> np.ndarray:
        return np.sum(list(self._counts.values()), 0) if domain is None else self._counts[domain]


class Ranking:
    """Average precision, from histograms of probabilities, since pixels are too many to sort."""

    def __init__(self, classes: int) -> None:
        self._counts = np.zeros((classes, 2, _BINS), int)

    def add(self, truth: np.ndarray, probabilities: np.ndarray) -> None:
        labelled = truth < len(self._counts)
        truth, ranks = truth[labelled], ((1 - probabilities[labelled]) * (_BINS - 1)).astype(int)
        for label in range(ranks.shape[1]):
            cells = ranks[:, label].clip(0) + _BINS * (truth == label)
            self._counts[label] += np.bincount(cells, minlength=2 * _BINS).reshape(2, _BINS)

    def average_precision(self) -> np.ndarray:
        """For each class; NaN for one that is never true."""
        hits = self._counts[:, 1]
        precision = hits.cumsum(1) / self._counts.sum(1).cumsum(1).clip(1)
        total = hits.sum(1)
        nothing = np.full(len(hits), np.nan)
        return np.divide((hits * precision).sum(1), total, out=nothing, where=total > 0)


def judged(truth: np.ndarray, predicted: np.ndarray, omits: np.ndarray | None) -> np.ndarray:
    """`truth`, made void where a mask's background is taken for a class that the mask omits."""
    if omits is None:
        return truth
    excused = omits[np.arange(len(truth))[:, None, None], predicted] & (truth == 0)
    return np.where(excused, omits.shape[1] - 1, truth)
