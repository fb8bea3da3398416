import keras
import numpy as np
import pytest
from support import (
    adapt,
    ask,
    cli,
    outputs,
    predict,
    refusal,
    request,
    running,
    save,
    scenes,
)

from cueline.daemon.graph_runner import needs_tensorflow
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.tasks.segmentation import Segmentation
from cueline.daemon.ops.setup.init import init
from cueline.daemon.stream import labels
from cueline.store.manifest import Spec
from cueline.store.records import Samples
from cueline.store.tasks.segmentation import VOID, Segment

DUSK = scenes(8, 8, 40, seed=2)


def evaluate(project, arrays, *options):
    return ask(project, "evaluate", save(project.folder / "truth.npz", arrays), *options)


def test_the_gate_leaves_a_still_scene_alone_and_holds_noise(scenery):
    noise = np.random.default_rng(0).integers(256, size=(40, 15, 20, 3), dtype=np.uint8)
    adapt(scenery, scenes(0, 0, 80, seed=3) | {"context": 1}, {"x": noise, "context": 1})
    status = ask(scenery, "status")
    assert (status["versions"], status["samples"]["steady"]) == (1, 80)
    assert [(hold["kind"], hold["samples"]) for hold in status["held"]] == [("garbage", 40)]


def test_the_server_answers_with_masks(scenery):
    assert not needs_tensorflow(scenery.store.blobs, scenery.store.versions.manifest(1))
    expected = predict(scenery, DUSK)
    with running(scenery, "serve") as (_, client):
        answers = outputs(client.post("infer", json=request(DUSK["x"], DUSK["context"], "UINT8")))
        shapes = [tensor["shape"] for tensor in client.get("versions/1").json()["outputs"]]
    assert np.array_equal(answers["label"], expected["label"])
    assert shapes == [[-1, 15, 20], [-1, 15, 20, 3], [-1], [-1]]


def test_void_pixels_are_not_scored(scenery):
    day = scenes(0, 0, 20, seed=2)
    wrong = predict(scenery, day)["label"] != day["y"]
    assert evaluate(scenery, day)["score"] < 1
    report = evaluate(scenery, day | {"y": np.where(wrong, 255, day["y"])})
    assert report["score"] == report["accuracy"] == 1 and report["average_precision"] > 0.99
    assert "average precision" in cli(scenery, "evaluate", scenery.folder / "truth.npz").stdout


def test_teach_adds_a_class_from_masks_that_mark_nothing_else(tmp_path):
    day, lesson, test = (scenes(0, 0, count, seed) for seed, count in enumerate([200, 60, 30]))
    options = {"stream": {"domain_width": 4}, "model": {"task": "segment"}}
    source = save(tmp_path / "day.npz", day | {"y": day["y"] % 2})
    project = init(tmp_path, source, options=options | {"learn": {"opening_epochs": 12}})
    boxes = save(tmp_path / "boxes.npz", lesson | {"y": np.where(lesson["y"] == 2, 2, 0)})
    assert ask(project, "teach", boxes)["new_classes"] == [2]
    assert all(entry["iou"] > 0.8 for entry in evaluate(project, test)["classes"])


def test_a_class_drawn_in_the_value_of_void_is_not_taught_as_background(scenery):
    lesson = scenes(0, 0, 9)
    file = save(scenery.folder / "white.npz", lesson | {"y": np.where(lesson["y"] == 2, 255, 0)})
    assert "only background and void" in refusal(scenery, "teach", file)


@pytest.mark.parametrize(
    ("pixel", "omits", "probability"),
    [(1, [], 0.2), (VOID, [], 1), (0, [], 0.1), (0, [3], 0.5), (1, [3], 0.2), (VOID, [0, 1], 0.3)],
)
def test_the_loss_spares_only_what_a_mask_leaves_open(pixel, omits, probability):
    task, flags = Segmentation(4), np.isin(np.arange(VOID + 1), omits)[None]
    targets = task.targets(Examples.of(np.zeros(1), np.array([[[pixel]]]), omits=flags))
    loss = task.loss(targets, np.log([[[[0.1, 0.2, 0.3, 0.4]]]]) + 50)
    assert keras.ops.convert_to_numpy(loss) == pytest.approx(-np.log(probability), abs=1e-4)


@pytest.mark.parametrize(
    ("values", "void", "classes", "indices"),
    [
        ([0, 255, 0], None, (0, 255), [0, 1, 0]),
        ([0, 255, 7], None, (0, 7), [0, VOID, 1]),
        ([-1, 3, 1000], None, (3, 1000), [VOID, 0, 1]),
        ([0, 11, 1], 11, (0, 1), [0, VOID, 1]),
    ],
)
def test_which_mask_values_are_void(values, void, classes, indices):
    masks = np.array([[values]])
    void = void or Segment().default_void(masks)
    assert tuple(Segment().distinct_labels(masks, void)) == classes
    spec = Spec((1, 3, 1), classes, 1, None, 1, "segment", void)
    encoded = labels.encode(Samples(masks, y=masks, omits=np.array([str(classes[1])])), spec)
    assert encoded.y.ravel().tolist() == indices
    assert encoded.omits[0, :3].tolist() == [False, True, True]
