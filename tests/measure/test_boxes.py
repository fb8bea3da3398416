"""Matching boxes, against figures worked out by hand and against the COCO library."""

import numpy as np
import pytest

from cueline.daemon.measure import boxes
from cueline.daemon.measure.scores import BoxScorer
from cueline.store.records import Samples

A, B, C = [0, 0, 0.2, 0.2], [0.5, 0.5, 0.7, 0.7], [0.8, 0, 1, 0.3]


def frame(*rows):
    return np.array([[[*corners, label, score] for corners, label, score in rows]], np.float32)


def test_a_second_box_on_an_object_and_a_wrong_class_are_false():
    truth = frame((A, 0, 1), (B, 0, 1), (C, 1, -1))
    inside_crowd = [0.85, 0.1, 0.9, 0.2]
    found = frame((A, 0, 0.9), (A, 0, 0.8), (B, 1, 0.7), (inside_crowd, 1, 0.6), (B, 0, 0.2))
    (scorer := BoxScorer(2)).add(Samples(truth, y=truth), found, np.zeros(1))
    assert scorer.measures() == pytest.approx({"precision": 1 / 3, "recall": 1 / 2, "F1": 2 / 5})
    assert scorer.score() == pytest.approx((51 * 1 + 50 * 2 / 3) / 101)
    assert boxes.frame_scores(found, truth) == pytest.approx([(1 + 2 / 4) / 2])


def test_a_model_that_finds_nothing_scores_zero():
    truth = frame((A, 0, 1))
    (scorer := BoxScorer(1)).add(Samples(truth, y=truth), 0 * truth, np.zeros(1))
    assert (scorer.score(), *scorer.measures().values()) == (0, 0, 0, 0)


@pytest.mark.parametrize("seed", range(20))
def test_matches_give_the_average_precision_of_the_library(seed):
    rng = np.random.default_rng(seed)
    corners = np.cumsum(rng.uniform([0, 0.1], [0.5, 0.4], (12, 2, 2)), -1).swapaxes(1, 2)
    truth = np.column_stack([corners.reshape(-1, 4), np.zeros(12), [1] * 10 + [-1] * 2])
    found = truth[rng.integers(12, size=40)] + rng.normal(0, 0.03, (40, 6)) * [1, 1, 1, 1, 0, 0]
    found[:, 5] = rng.random(40)
    _, right = boxes.matches(found, truth)
    precision, recall = right.cumsum() / np.arange(1, len(right) + 1), right.cumsum() / 10
    expected = np.mean([precision[recall >= r].max(initial=0) for r in np.linspace(0, 1, 101)])
    assert boxes.average_precision(found[None], truth[None], 1) == pytest.approx([expected])


def test_two_models_disagree_on_the_boxes_that_only_one_has():
    one, other = frame((A, 0, 0.9), (B, 0, 0.9)), frame((A, 0, 0.6), (B, 0, 0.1))
    assert boxes.disagreement(one, other) == pytest.approx([1 / 3])
    assert boxes.disagreement(0 * one, 0 * other) == [0]
