import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import average_precision_score, jaccard_score

from cueline.daemon.measure.scores import MaskScorer
from cueline.store.records import Samples


@pytest.mark.parametrize("seed", range(3))
def test_scores_in_batches_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice([0, 1, 2, 255], (6, 20, 20), p=[0.6, 0.25, 0.05, 0.1])
    probabilities = softmax(
        rng.normal(size=(*truth.shape, 4)) + 2 * (truth[..., None] == range(4)), -1
    )
    probabilities[..., 3] = 0
    scorer, domains = MaskScorer(4, detailed=True), np.repeat([0.0, 5.0], 3)
    for rows in (slice(0, 2), slice(2, 6)):
        scorer.add(Samples(truth, y=truth)[rows], probabilities[rows], domains[rows])
    marked = truth != 255
    for domain, pixels in {None: marked, 5.0: marked & (domains == 5)[:, None, None]}.items():
        expected = jaccard_score(truth[pixels], probabilities[pixels].argmax(-1), average="macro")
        assert scorer.score(domain) == pytest.approx(expected)
    expected = [
        average_precision_score(truth[marked] == c, probabilities[marked][:, c]) for c in range(3)
    ]
    precisions = scorer.by_class()["average_precision"]
    assert precisions == pytest.approx([*expected, np.nan], abs=1e-3, nan_ok=True)
