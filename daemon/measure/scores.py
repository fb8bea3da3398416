"""Scores of predictions against true labels: accuracy, mIoU, and the AP of masks or boxes."""

from collections import defaultdict

import numpy as np

from cueline.daemon.measure import boxes
from cueline.daemon.measure.continual import mean
from cueline.store.manifest import Spec
from cueline.store.records import Samples
from cueline.store.tasks.detection import CLASS, CONFIDENT, SCORE
from cueline.store.tasks.segmentation import VOID

_BINS = 10_000


class Scorer:
    """Accuracy by domain, added up batch by batch. A label that is no class index is void."""

    further_measures: tuple[str, ...] = ()
    """The names of what `measures` gives. A version's probe scores include them."""

    def __init__(self, classes: int, detailed: bool = False) -> None:
        """Only a `detailed` scorer keeps what `by_class` needs."""
        self._classes = classes
        self._counts: dict[float, np.ndarray] = defaultdict(lambda: np.zeros((3, classes), int))
        """For each domain and class, how many labels were correct, true and predicted."""

    def add(self, samples: Samples, outputs: np.ndarray, domains: np.ndarray) -> None:
        assert samples.y is not None
        self._count(samples.y, outputs.argmax(-1), domains)

    @property
    def domains(self) -> list[float]:
        """The domains with any label that is not void."""
        return sorted(domain for domain, counts in self._counts.items() if counts.any())

    def score(self, domain: float | None = None) -> float:
        """The task's metric in one domain, or in all domains together."""
        return self.accuracy(domain)

    def accuracy(self, domain: float | None = None) -> float:
        correct, true, _ = self._of(domain)
        return float(correct.sum() / true.sum())

    def measures(self, domain: float | None = None) -> dict[str, float]:
        return {}

    def by_class(self) -> dict[str, np.ndarray]:
        """Further measures by name, each with a value for every class."""
        return {}

    @staticmethod
    def disagreement(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """For each sample, the share of the labels on which two models' outputs differ."""
        return (one.argmax(-1) != other.argmax(-1)).reshape(len(one), -1).mean(1)

    def _count(self, truth: np.ndarray, predictions: np.ndarray, domains: np.ndarray) -> None:
        for domain in np.unique(domains).tolist():
            true, predicted = truth[domains == domain], predictions[domains == domain]
            true, predicted = true[true < self._classes], predicted[true < self._classes]
            parts = (true[true == predicted], true, predicted)
            self._counts[domain] += [np.bincount(part, minlength=self._classes) for part in parts]

    def _of(self, domain: float | None) -> np.ndarray:
        return np.sum(list(self._counts.values()), 0) if domain is None else self._counts[domain]


class MaskScorer(Scorer):
    """Mean intersection over union (mIoU). `accuracy` counts pixels."""

    def __init__(self, classes: int, detailed: bool = False) -> None:
        super().__init__(classes)
        self._precision = _AveragePrecision(classes) if detailed else None

    def add(self, samples: Samples, outputs: np.ndarray, domains: np.ndarray) -> None:
        """Background is not scored where the prediction is a class that the mask omits."""
        assert samples.y is not None
        truth, predicted = samples.y, outputs.argmax(-1)
        if self._precision:
            self._precision.add(truth, outputs)
        if samples.omits is not None:
            omitted = samples.omits[np.arange(len(truth))[:, None, None], predicted]
            truth = np.where(omitted & (truth == 0), VOID, truth)
        self._count(truth, predicted, domains)

    def score(self, domain: float | None = None) -> float:
        return float(mean(self._iou(domain)))

    def by_class(self) -> dict[str, np.ndarray]:
        assert self._precision is not None
        return {"iou": self._iou(None), "average_precision": self._precision.by_class()}

    def _iou(self, domain: float | None) -> np.ndarray:
        """The IoU of each class, or NaN for a class that is neither true nor predicted."""
        correct, true, predicted = self._of(domain)
        union = true + predicted - correct
        return np.divide(correct, union, out=np.full(self._classes, np.nan), where=union > 0)


class BoxScorer(Scorer):
    """COCO's AP at an IoU of 0.5, as the mean over the classes that have a true box. Precision,
    recall and F1 count the confident boxes of all classes together."""

    further_measures = ("precision", "recall", "F1")
    disagreement = staticmethod(boxes.disagreement)

    def __init__(self, classes: int, detailed: bool = False) -> None:
        super().__init__(classes)
        self._parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def add(self, samples: Samples, outputs: np.ndarray, domains: np.ndarray) -> None:
        assert samples.y is not None
        self._parts.append((outputs, samples.y, domains))
        for found, truth, domain in zip(outputs, samples.y, domains.tolist(), strict=True):
            sure, right = boxes.matches(found[found[:, SCORE] >= CONFIDENT], truth)
            for row, part in enumerate((sure[right], truth[truth[:, SCORE] > 0], sure)):
                np.add.at(self._counts[domain][row], part[:, CLASS].astype(int), 1)

    @property
    def domains(self) -> list[float]:
        """The domains with a true box. AP is not defined without one."""
        return sorted(domain for domain, counts in self._counts.items() if counts[1].any())

    def score(self, domain: float | None = None) -> float:
        return float(mean(self._average_precision(domain)))

    def measures(self, domain: float | None = None) -> dict[str, float]:
        return {name: float(v) for name, v in self._rates(self._of(domain).sum(1)).items()}

    def by_class(self) -> dict[str, np.ndarray]:
        return {"average_precision": self._average_precision(None)} | self._rates(self._of(None))

    def _average_precision(self, domain: float | None) -> np.ndarray:
        found, truth, domains = map(np.concatenate, zip(*self._parts, strict=True))
        rows = slice(None) if domain is None else domains == domain
        return boxes.average_precision(found[rows], truth[rows], self._classes)

    def _rates(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """Without any confident box, precision counts as 0."""
        right, true, found = counts
        totals = (found, true, (true + found) / 2)
        return {
            name: right / np.maximum(total, 0.5)
            for name, total in zip(self.further_measures, totals, strict=True)
        }


class _AveragePrecision:
    """It keeps histograms of the probabilities, since pixels are too many to sort."""

    def __init__(self, classes: int) -> None:
        self._counts = np.zeros((classes, 2, _BINS), int)

    def add(self, truth: np.ndarray, probabilities: np.ndarray) -> None:
        labelled = truth < len(self._counts)
        truth, ranks = truth[labelled], ((1 - probabilities[labelled]) * (_BINS - 1)).astype(int)
        for label in range(ranks.shape[1]):
            cells = ranks[:, label].clip(0) + _BINS * (truth == label)
            self._counts[label] += np.bincount(cells, minlength=2 * _BINS).reshape(2, _BINS)

    def by_class(self) -> np.ndarray:
        """The average precision of each class, or NaN for a class that is never true."""
        hits = self._counts[:, 1]
        precision = hits.cumsum(1) / self._counts.sum(1).cumsum(1).clip(1)
        total = hits.sum(1)
        nothing = np.full(len(hits), np.nan)
        return np.divide((hits * precision).sum(1), total, out=nothing, where=total > 0)


SCORERS = {"accuracy": Scorer, "mIoU": MaskScorer, "AP50": BoxScorer}


def new_scorer(spec: Spec, detailed: bool = False) -> Scorer:
    return SCORERS[spec.metric](len(spec.classes), detailed)
