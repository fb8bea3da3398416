"""Every registered task has all its parts, and the parts agree with each other."""

import json

import numpy as np
import pytest
from boxes import coco, yard
from readers import DATA, source
from support import orbit, save, scenes

from cueline.daemon.learn.networks.builtin import default_networks
from cueline.daemon.learn.networks.serving_graphs import answering
from cueline.daemon.learn.tasks.registry import task_of
from cueline.daemon.measure.scores import new_scorer
from cueline.daemon.serve import json_response
from cueline.daemon.serve.router import Prediction
from cueline.daemon.stream import files, labels
from cueline.store.tasks import TASK_TYPES

EXAMPLES = {"classify": orbit(0, 0, 30), "segment": scenes(0, 0, 4), "detect": yard(0, 0, 6)}


@pytest.fixture(params=TASK_TYPES)
def problem(request, tmp_path):
    """A spec, and its encoded samples."""
    example = EXAMPLES[request.param]
    path = coco(tmp_path, example) if "boxes" in example else save(tmp_path / "s.npz", example)
    _, spec = source(path, task=request.param)
    return spec, labels.encode(files.read_labelled(path, spec, DATA), spec)


def outputs_for(spec, samples, shift=0):
    """Those of a model that is always right, or whose classes are shifted."""
    if spec.task_type.gives_probabilities:
        return np.roll(np.eye(3), shift, 1)[samples.y]
    boxes = samples.y.copy()
    boxes[..., 4] = (boxes[..., 4] + shift) % 2
    return boxes


def test_stored_labels_have_the_shape_and_type_that_the_task_states(problem):
    spec, samples = problem
    predicted = spec.task_type.predicted(outputs_for(spec, samples))
    assert predicted.shape[1:] == spec.task_type.label_shape(spec.shape)
    assert samples.y.shape[: predicted.ndim] == predicted.shape
    assert samples.y.dtype == spec.task_type.label_dtype
    assert set(spec.task_type.strata(samples.y)) == set(range(task_of(spec).strata))


def test_the_default_network_has_the_output_that_the_task_states(problem):
    spec, samples = problem
    networks = default_networks(spec, samples.x, frozen_trunk=False)
    output = answering(networks, spec).output_shape[1:]
    assert output == spec.output_shape and spec.task_type.output_rank in (len(output), None)


@pytest.mark.parametrize(("shift", "score"), [(0, 1), (1, 0)])
def test_right_predictions_score_one_and_wrong_ones_zero(problem, shift, score):
    spec, samples = problem
    scorer = new_scorer(spec)
    scorer.add(samples, outputs_for(spec, samples, shift), np.zeros(len(samples)))
    assert scorer.score() == score


def test_a_json_answer_spells_labels_as_the_source_did(problem):
    spec, samples = problem
    outputs, example = outputs_for(spec, samples), EXAMPLES[spec.task]
    label = np.array(spec.classes)[spec.task_type.predicted(outputs)]
    arrays = Prediction(label, outputs, samples.context, samples.context > 0).named(
        spec, samples.size
    )
    answers = json.loads(json_response.reply(spec, 1, False, arrays).body)
    names = [[name for name, _ in boxes] for boxes in example.get("boxes", ())]
    assert [answer["label"] for answer in answers] == (names or example["y"].tolist())
