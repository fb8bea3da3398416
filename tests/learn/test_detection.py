"""A detector, from its source to its answers, through the commands and a server."""

import io
import json
import re
import shutil

import keras
import numpy as np
import onnxruntime
import pytest
from boxes import HEIGHT, WIDTH, coco, coco_document, unlabelled, yard
from faster_coco_eval import COCO, COCOeval_faster
from PIL import Image
from support import adapt, ask, cli, copy, outputs, predict, refusal, reopen, request, running

import cueline
from cueline.daemon.graph_runner import needs_tensorflow
from cueline.daemon.learn.augment.mosaic import mosaic
from cueline.daemon.ops.setup.init import init

CLEAR, HAZY = yard(0, 0, 30, seed=2), yard(1, 1, 30, seed=2)


@pytest.fixture
def detector(detector_template, tmp_path):
    return copy(detector_template, tmp_path / "detector")


@pytest.fixture(scope="module")
def adapted(detector_template, tmp_path_factory):
    project = copy(detector_template, tmp_path_factory.mktemp("hazy") / "project")
    adapt(project, unlabelled(yard(0.3, 1, 120)))
    return project


def evaluated(project, frames, *options, zoom=1):
    shutil.rmtree(folder := project.folder / "checked", ignore_errors=True)
    return ask(project, "evaluate", coco(folder, frames, zoom), *options)


def test_version_1_finds_the_objects_and_is_served_without_tensorflow(detector):
    report = evaluated(detector, CLEAR)
    assert report["metric"] == "AP50" and report["score"] == report["frozen"] > 0.9
    assert min(report["precision"], report["recall"], report["F1"]) > 0.8
    assert [each["class"] for each in report["classes"]] == ["ball", "crate"]
    assert not needs_tensorflow(detector.store.blobs, detector.store.versions.manifest(1))


def test_coco_results_have_the_ids_and_pixels_of_the_input(detector, tmp_path):
    folder, output = coco(tmp_path / "large", CLEAR, zoom=3), tmp_path / "results.json"
    for _ in range(2):  # The second run replaces its own output.
        ask(detector, "predict", folder, "--output", output)
    document = coco_document(CLEAR, zoom=3)
    for box in document["annotations"]:
        box["area"] = box["bbox"][2] * box["bbox"][3]
    truth = COCO(document)
    evaluation = COCOeval_faster(truth, truth.loadRes(json.loads(output.read_text())), "bbox")
    evaluation.run()
    assert evaluation.stats[1] == pytest.approx(
        ask(detector, "evaluate", folder)["score"], abs=1e-3
    )
    assert evaluation.stats[1] > 0.9
    assert "did not write" in refusal(
        detector, "predict", folder, "-o", folder / "annotations.json"
    )


def test_every_interface_gives_the_same_boxes_in_the_callers_pixels(adapted):
    x = HAZY["x"][:2].repeat(2, 1).repeat(3, 2)
    expected = predict(adapted, {"x": x, "context": [1, 1]})
    found, best = expected["scores"][0] > 0, np.argmax(expected["scores"][0])
    corners = [[left, top, left + w, top + h] for _, (left, top, w, h) in HAZY["boxes"][0]]
    assert np.abs(expected["boxes"][0, best] / [3, 2, 3, 2] - corners).max(1).min() < 3
    with cueline.open(adapted.folder) as plant:
        assert np.array_equal(plant.predict(x, 1).boxes, expected["boxes"])
    Image.fromarray(x[0]).save(image := io.BytesIO(), "PNG")
    with running(adapted, "serve") as (_, client):
        tensors = outputs(client.post("infer", json=request(x, [1, 1], "UINT8")))
        declared = {each["name"]: each["shape"] for each in client.get("").json()["outputs"]}
        answer = client.post(client.base_url.join("/predict?context=1"), content=image.getvalue())
        page = client.get(client.base_url.join("/")).text
    assert {name: [-1, *values.shape[1:]] for name, values in tensors.items()} == declared
    assert np.allclose(tensors["boxes"], expected["boxes"], atol=0.01)
    assert np.allclose(answer.json()["boxes"], expected["boxes"][0, found], atol=0.01)
    assert answer.json()["label"] == expected["label"][0, found].tolist()
    assert len(re.findall(r"Version 1, at context.*?Live version \d+, at", page, re.DOTALL)) == 3


@pytest.mark.parametrize("suffix", [".keras", ".onnx"])
def test_an_export_gives_the_servers_boxes(adapted, tmp_path, suffix):
    x = np.concatenate([CLEAR["x"][:2], HAZY["x"][:2]])
    expected = predict(adapted, {"x": x})
    ask(adapted, "export", adapted.version(None), path := tmp_path / f"model{suffix}")
    if suffix == ".keras":
        found = keras.saving.load_model(path).predict_on_batch(x)
    else:
        (found,) = onnxruntime.InferenceSession(path).run(None, {"x": x.astype(np.float32)})
    assert len(set(expected["domain"])) > 1
    assert np.allclose(found[..., :4], expected["boxes"], atol=0.01)
    assert np.allclose(found[..., 5], expected["scores"], atol=1e-3)


def test_it_follows_a_haze_and_reports_the_gain_in_every_measure(adapted):
    hazy, clear = evaluated(adapted, HAZY), evaluated(adapted, CLEAR)
    assert hazy["score"] > 0.8 > 0.3 > hazy["frozen"] and clear["score"] == clear["frozen"]
    metrics, last = ask(adapted, "metrics"), ask(adapted, "history")[-1]
    for measure in ("recall", "F1"):
        assert metrics[measure]["domains"][-1]["DA"] > 0.3 and last[measure]["context"]["CF"] == 0
    assert "recall DA" in cli(adapted, "history").stdout
    assert "The same in F1" in cli(adapted, "metrics").stdout
    changed = ask(adapted, "diff", 1, last["version"])["domains"][-1]["answers_changed"]
    assert changed > 0.5


def test_a_still_stream_and_blank_frames_do_no_harm(detector):
    blank = {"x": np.zeros((40, HEIGHT, WIDTH, 3), np.uint8), "context": np.linspace(0.5, 0.6, 40)}
    still = {"x": yard(0, 0, 150, seed=5)["x"], "context": np.linspace(0, 1, 150)}
    adapt(detector, still, blank)
    assert [hold["kind"] for hold in ask(detector, "status")["held"]] == ["garbage"]
    report = evaluated(detector, CLEAR | {"context": np.linspace(0, 1, 30)})
    assert report["score"] == report["frozen"]


def test_a_coco_folder_in_the_inbox_gives_its_contexts(detector):
    coco(detector.inbox / "monday", yard(0, 0.1, 8, seed=6))
    adapt(detector)
    status = ask(detector, "status")
    assert (status["inbox"], status["rejected"], detector.store.ledger.streamed()) == (0, 0, 8)


def test_asked_frames_come_back_from_a_labelling_tool(detector, tmp_path):
    stream = yard(0, 0.1, 40, seed=7, kinds=("crate", "ball", "post"))
    adapt(detector, unlabelled(stream))
    ask(detector, "ask", "--count", 30, "--output", folder := tmp_path / "to-label")
    document = json.loads((folder / "annotations.json").read_text())
    assert {box["category_id"] for box in document["annotations"]} == {3, 7}
    # The tool renumbers the images and drops their contexts. The person adds the posts.
    rows = [np.abs(stream["context"] - image["context"]).argmin() for image in document["images"]]
    corrected = coco_document(
        {"context": np.zeros(30), "boxes": [stream["boxes"][r] for r in rows]}
    )
    for image, asked in zip(corrected["images"], document["images"], strict=True):
        image["file_name"] = asked["file_name"]
        del image["context"]
    (folder / "annotations.json").write_text(json.dumps(corrected))
    receipt = ask(detector, "label", folder)
    assert receipt == {"labels": 30, "new": 30, "unseen": 0, "new_classes": ["post"]}
    adapt(detector)
    report = evaluated(reopen(detector.folder), yard(0, 0, 40, 8, ("crate", "ball", "post")))
    assert all(each["average_precision"] > 0.8 for each in report["classes"])


def test_a_probe_of_an_unknown_class_is_named(detector, tmp_path):
    folder = coco(tmp_path / "posts", yard(0, 0, 5, kinds=("post",)))
    assert "'post'" in refusal(detector, "probe", folder)
    assert ask(detector, "evaluate", folder)["unknown_classes"][0]["class"] == "post"


@pytest.mark.parametrize("seed", range(20))
def test_a_mosaics_boxes_stay_on_their_objects(seed):
    rng, frames, boxes = np.random.default_rng(seed), np.zeros((4, 60, 90, 1), np.uint8), []
    for frame in frames:
        (left, top), (width, height) = rng.integers(25, size=2), rng.integers(10, [60, 35])
        frame[top : top + height, left : left + width] = 255
        boxes.append(
            np.array([[left / 90, top / 60, (left + width) / 90, (top + height) / 60, 0, 1]])
        )
    image, moved = mosaic(frames, boxes, rng)
    drawn = np.zeros((60, 90), bool)
    for left, top, right, bottom in np.rint(moved[:, :4] * [90, 60, 90, 60]).astype(int):
        drawn[top:bottom, left:right] = True
    assert np.mean(drawn != (image[..., 0] > 127)) < 0.02


def test_with_few_labelled_frames_a_drift_is_held_rather_than_self_trained(tmp_path):
    options = {"stream": {"domain_width": 1}, "model": {"task": "detect", "backbone": "none"}}
    options["learn"] = {"opening_epochs": 40}
    project = init(tmp_path / "project", coco(tmp_path / "few", yard(0, 0, 40)), None, options)
    adapt(project, unlabelled(yard(0.3, 0.4, 40)))
    status = ask(project, "status")
    assert status["versions"] == 1 and "too few labelled" in status["held"][-1]["reason"]
