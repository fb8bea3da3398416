"""Crossing a jump, on scikit-learn's digits, with a short training."""

import json
import re

import numpy as np
import onnxruntime
import pytest
from boxes import coco, unlabelled, yard
from scenarios import glare
from support import (
    accuracy,
    adapt,
    ask,
    cli,
    copy,
    join,
    orbit,
    outputs,
    predict,
    refusal,
    reopen,
    request,
    running,
    save,
    scenes,
)

import cueline
from cueline.daemon.gate.bridge import objections
from cueline.daemon.gate.limits import Limits
from cueline.daemon.learn.augment.histogram_match import ToneCurves
from cueline.daemon.ops.setup import demo_data
from cueline.daemon.ops.setup.init import init
from cueline.daemon.ops.versions import bridge
from cueline.daemon.settings import GateSettings

SOURCE, STREAM, TEST = demo_data.bundled(np.random.default_rng(0))
BRIEF = {"translator_steps": 100, "steps": 200}


def lit(samples, start, stop=None, angle=0, bright=True):
    count = len(samples)
    x = demo_data.turn(samples.x, np.linspace(0, angle, count) if stop else np.full(count, angle))
    x = glare(x, np.random.default_rng(count), ink=0.45) if bright else x
    return {"x": x, "y": samples.y, "context": np.linspace(start, stop or start, count)}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lights")
    source = save(folder / "source.npz", lit(SOURCE, 0, bright=False))
    probes = save(folder / "probes.npz", lit(TEST[:100], 10))
    by_hand = {"bridge": BRIEF | {"auto": False}, "learn": {"method": "coss"}}
    options = {"stream": {"domain_width": 10}, **by_hand}
    return init(folder / "project", source, probes, options)


@pytest.fixture(scope="module", params=["ssup", "shalfs"])
def bridge_run(request, template, tmp_path_factory):
    """The lights come on in the middle of domain 10."""
    project = copy(template, tmp_path_factory.mktemp(request.param) / "project")
    adapt(project, join(lit(STREAM[:200], 6, 9, bright=False), lit(STREAM[200:1000], 10, 24)))
    assert "`cueline bridge`" in cli(project, "status").stdout
    return project, ask(project, "bridge", "--method", request.param)


@pytest.fixture
def bridged(bridge_run, tmp_path):
    return copy(bridge_run[0], tmp_path / "bridged")


def test_a_bridge_gains_beyond_the_jump_and_loses_nothing_before(bridge_run):
    project, report = bridge_run
    assert accuracy(project, lit(TEST, 12), "--version", 1) < 0.5
    assert accuracy(project, lit(TEST, 12)) > 0.9
    assert accuracy(project, lit(TEST, 12), "--cue-only") > 0.85
    before = lit(TEST, 8, bright=False)
    assert accuracy(project, before) > accuracy(project, before, "--version", 1) - 0.03
    assert ask(project, "show", 2)["domains"][0] == ask(project, "show", 1)["domains"][0]
    assert report["probes"][0]["after"] == accuracy(project, lit(TEST[:100], 10))


def test_only_shalfs_leaves_the_model_untouched_and_pays_in_run_time(bridge_run):
    project, report = bridge_run
    old, new = project.store.versions.manifest(2).domains.values()
    run_time = ask(project, "metrics")["efficiencies"][-1]["efficiency"]
    in_front = report["method"] == "shalfs"
    assert (new.model == old.model, new.front is not None, run_time < 1) == (in_front,) * 3
    assert [d["change"] for d in ask(project, "diff", 1, 2)["domains"]] == ["same", "added"]


def test_coss_carries_on_from_the_far_side(bridged):
    adapt(bridged, lit(STREAM[1000:2600], 25, 54, angle=35))
    assert ask(bridged, "status")["held"] == []
    turned = lit(TEST, 54, angle=35)
    assert accuracy(bridged, turned) > accuracy(bridged, turned, "--version", 2) + 0.2


def test_lights_that_go_off_and_on_again_need_no_second_bridge(bridged):
    adapt(bridged)
    adapt(bridged, lit(STREAM[1000:1300], 16, 24, bright=False))
    plain = lit(TEST, 20, bright=False)
    # The domain keeps its own model while that agrees with version 1 on 95 % of the samples.
    assert accuracy(bridged, plain) > accuracy(bridged, plain, "--version", 1) - 0.05
    adapt(bridged, lit(STREAM[1300:1600], 16, 24))
    assert accuracy(bridged, lit(TEST, 20)) > 0.9
    assert ask(bridged, "status")["held"] == []


def test_a_rollback_undoes_a_bridge_and_holds_its_samples(bridged):
    ask(bridged, "rollback")
    assert accuracy(bridged, lit(TEST, 12)) < 0.5
    assert sum(hold["samples"] for hold in ask(bridged, "held", "list")) == 800
    ask(bridged, "gc", "--keep-versions", 0)
    assert ask(bridged, "verify")["sound"]


@pytest.mark.parametrize("bridge_run", ["shalfs"], indirect=True)
def test_every_way_of_predicting_goes_through_the_front_stage(bridged):
    both = join(lit(TEST[:8], 12), lit(TEST[8:16], 12, bright=False), lit(TEST[:4], 0))
    x, context = both["x"][..., None].astype(np.float32), both["context"][:, None]
    expected = predict(bridged, both)["probabilities"]
    with running(bridged, "serve") as (_, client):
        served = outputs(client.post("infer", json=request(x, both["context"])))["probabilities"]
    model = cueline.open(bridged.folder).load_model(by_context=True)
    ask(bridged, "export", 2, file := bridged.folder / "model.onnx", "--by-context")
    session = onnxruntime.InferenceSession(file)
    exported = session.run(None, {"x": x, "context": context.astype(np.float32)})[0]
    for found in (served, model.predict_on_batch([x, context]), exported):
        assert np.allclose(found, expected, atol=1e-3)
    assert ask(bridged, "teach", save(bridged.folder / "few.npz", lit(STREAM[:60], 12)))
    assert accuracy(bridged, lit(TEST, 12)) > 0.9


@pytest.mark.parametrize("bridge_run", ["ssup"], indirect=True)
def test_the_report_shows_translated_images_closer_to_the_near_side(bridged):
    ask(bridged, "report", file := bridged.folder / "report.html")
    page = file.read_text()
    assert page.count('alt="far to near"') == page.count('alt="far"') == 8
    distance = dict(re.findall(r"</i>(far|far to near)</td><td>([\d.]+)", page))
    assert float(distance["far to near"]) < float(distance["far"]) / 2


def test_the_daemon_crosses_a_new_light_by_itself(template, tmp_path, monkeypatch):
    monkeypatch.setenv("CUELINE_BRIDGE__AUTO", "true")
    adapt(project := copy(template, tmp_path / "lit"), lit(STREAM[:400], 10))
    assert ask(project, "history")[1]["method"] == "ssup"
    assert accuracy(project, lit(TEST, 10)) > 0.9


def test_a_rotation_is_bridged_only_by_hand_and_refused(template, tmp_path, monkeypatch):
    monkeypatch.setenv("CUELINE_BRIDGE__AUTO", "true")
    monkeypatch.setenv("CUELINE_BRIDGE__TRANSLATOR_STEPS", "30")
    project = copy(template, tmp_path / "turned")
    adapt(project, *(lit(STREAM[i : i + 300], 10, angle=90, bright=False) for i in (0, 300)))
    assert ask(project, "status")["versions"] == 1
    assert cli(project, "bridge").exit_code == 1
    _, attempt = ask(project, "history")
    assert (attempt["method"], attempt["verdict"], attempt["live"]) == ("ssup", "refused", False)
    assert "cannot turn or move things" in attempt["reasons"][0]
    assert sum(hold["samples"] for hold in ask(project, "held", "list")) == 600
    assert bridge.due(project, project.store.versions.manifest(1), max_wait=0) == []
    assert "can cross the jump" not in cli(project, "status").stdout
    ask(project, "promote", 2)
    assert ask(project, "status")["backlog"] == 600


@pytest.mark.parametrize("method", ["ssup", "shalfs"])
def test_a_segmenter_can_be_bridged(scenery, monkeypatch, method):
    def swapped(count, seed):
        frames = scenes(0, 0, count, seed)
        return frames | {
            "x": frames["x"] // 5 + np.uint8([120, 20, 0]),
            "context": np.full(count, 8),
        }

    def score():
        return (predict(scenery, test)["label"] == test["y"]).mean()

    for key, value in BRIEF.items():
        monkeypatch.setenv(f"CUELINE_BRIDGE__{key.upper()}", str(value // 2))
    test = swapped(20, 2)
    monkeypatch.setenv("CUELINE_BRIDGE__AUTO", "false")
    adapt(reopen(scenery.folder), swapped(60, 1))
    assert score() < 0.7
    result = cli(scenery, "bridge", "--method", method, "--json")
    assert (result.exit_code, json.loads(result.stdout)["reasons"]) == (0, [])
    assert score() > 0.9


@pytest.mark.parametrize("method", ["ssup", "shalfs"])
def test_a_detector_can_be_bridged(detector_template, tmp_path, monkeypatch, method):
    def tinted(count, seed):
        frames = yard(0, 0, count, seed)
        return frames | {"x": frames["x"] // 6 + np.uint8([150, 20, 0]), "context": np.ones(count)}

    monkeypatch.setenv("CUELINE_BRIDGE__TRANSLATOR_STEPS", "30")
    monkeypatch.setenv("CUELINE_BRIDGE__STEPS", "400")
    monkeypatch.setenv("CUELINE_BRIDGE__AUTO", "false")
    monkeypatch.setenv("CUELINE_LEARN__METHOD", "coss")
    adapt(project := copy(detector_template, tmp_path / "yard"), unlabelled(tinted(60, 1)))
    assert ask(project, "bridge", "--method", method)["reasons"] == []
    report = ask(project, "evaluate", coco(tmp_path / "checked", tinted(20, 2)))
    assert report["score"] > report["frozen"] + 0.4


@pytest.mark.parametrize(
    ("readings", "objection"),
    [
        ({}, None),
        ({"strangeness": 0.5}, "near no known class"),
        ({"mix": 0}, None),
        ({"mix": 0, "strangeness": 0.25}, "all but vanishes"),
        ({"agreement": 0.6}, "scrambles classes"),
        ({"retention": 0.1}, "scrambles classes"),
        ({"near_agreement": 0.7}, "from before the jump"),
        ({"finite": 0.9}, "not all finite"),
    ],
)
def test_each_reading_can_refuse_a_bridge(readings, objection):
    good = {"strangeness_before": 0.9, "strangeness": 0.1, "agreement": 1, "retention": 1}
    found = objections(good | {"finite": 1, "mix": 1} | readings, Limits.of(GateSettings()))
    assert objection in found[0].message() if objection else found == []


def test_tone_curves_match_histograms_and_can_be_inverted():
    day = np.random.default_rng(0).integers(256, size=(20, 16, 16, 3)).astype(np.uint8)
    dusk = (90 * (day / 255) ** 1.3).round().astype(np.uint8)
    curves = ToneCurves.between(day, dusk)
    assert np.abs(curves.apply(dusk) - day).mean() < 3
    assert np.abs(curves.invert(curves.apply(dusk)) - dusk).max() < 1


@pytest.mark.parametrize("sign", [1, -1])
def test_tone_curves_restore_the_polarity_of_figures(sign):
    rng = np.random.default_rng(0)
    figures = SOURCE.x[:100, ..., None] * rng.uniform(0.4, 0.6, (100, 1, 1, 3))
    near = figures + rng.uniform(40, 80, (100, 1, 1, 3)) + np.linspace(-25, 25, 28)[:, None]
    far = 128 + sign * (near - 100) * [0.3, 0.1, 0.1]
    curves = ToneCurves.between(near.astype(np.uint8), far.astype(np.uint8))
    assert np.corrcoef(curves.apply(far)[..., 0].ravel(), near[..., 0].ravel())[0, 1] > 0.99
    assert np.allclose(curves.invert(curves.apply(far)), far, atol=1e-3)


def test_what_cannot_be_bridged_gets_a_reason(template, fresh, tmp_path):
    adapt(fresh, orbit(60, 60, 100))
    assert ask(fresh, "held", "list")[0]["bridgeable"] is False
    assert "translates images" in refusal(fresh, "bridge")
    project = copy(template, tmp_path / "few")
    assert "No samples are held as unlike" in refusal(project, "bridge")
    assert "no hold 7" in refusal(project, "bridge", 7)
    adapt(project, lit(STREAM[:15], 10))
    assert "a bridge needs 20" in refusal(project, "bridge")
