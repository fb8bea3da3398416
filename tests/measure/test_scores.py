import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import average_precision_score, jaccard_score

from cueline.daemon.measure.scores import Ranking, Tally


@pytest.mark.parametrize("seed", range(3))
def test_scores_in_batches_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice([0, 1, 2, 255], (6, 20, 20), p=[0.6, 0.25, 0.05, 0.1])
    chances = softmax(rng.normal(size=(*truth.shape, 4)) + 2 * (truth[..., None] == range(4)), -1)
    chances[..., 3] = 0
    tally, ranking, domains = Tally(4, per_pixel=True), Ranking(4), np.repeat([0.0, 5.0], 3)
    for rows in (slice(0, 2), slice(2, 6)):
        tally.add(truth[rows], chances[rows].argmax(-1), domains[rows])
        ranking.add(truth[rows], chances[rows])
    marked = truth != 255
    for domain, pixels in {None: marked, 5.0: marked & (domains == 5)[:, None, None]}.items():
        expected = jaccard_score(truth[pixels], chances[pixels].argmax(-1), average="macro")
        assert tally.score(domain) == pytest.approx(expected)
    expected = [
        average_precision_score(truth[marked] == c, chances[marked][:, c]) for c in range(3)
    ]
    assert ranking.average_precision() == pytest.approx([*expected, np.nan], abs=1e-3, nan_ok=True)
