"""Small versions of the no-harm scenarios, on scikit-learn's digits."""

import json

import numpy as np
import pytest
from support import accuracy, adapt, ask, cli, copy, request, save

from cueline.daemon.ops.setup import demo_data
from cueline.daemon.ops.setup.init import init
from cueline.daemon.serve import protocol

SOURCE, STREAM, TEST = demo_data.bundled(np.random.default_rng(0))
SKEW = np.array([8, 8, 1, 1, 1, 1, 1, 1, 0.2, 0.2])


def turned(samples, start, stop):
    context = np.linspace(start, stop, len(samples))
    return {"x": demo_data.turn(samples.x, context), "y": samples.y, "context": context}


def skewed(count):
    weights = SKEW[STREAM.y]
    return STREAM[np.random.default_rng(1).choice(len(STREAM), count, p=weights / weights.sum())]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    source = save(folder / "source.npz", turned(SOURCE, 0, 0))
    return init(folder / "project", source, options={"stream": {"domain_width": 10}})


@pytest.fixture
def project(template, tmp_path):
    return copy(template, tmp_path / "project")


def held(project):
    return [
        (hold["kind"], hold["samples"], hold["domain"]) for hold in ask(project, "held", "list")
    ]


def test_dimming_that_costs_version_1_nothing_trains_nothing(project):
    stream = turned(STREAM[:400], 0, 0)
    light = np.linspace(0.75, 0.55, 400)[:, None, None]
    dim = {"x": (stream["x"] * light).astype(np.uint8), "context": np.linspace(0, 4, 400)}
    adapt(project, dim)
    assert project.store.versions.count() == 1 and not held(project)
    assert any("simulated_cost" in event["readings"] for event in ask(project, "events"))


def test_a_skewed_class_mix_alone_does_no_harm(project):
    adapt(project, turned(skewed(500), 0, 0) | {"context": np.linspace(0, 27, 500)})
    test = turned(TEST, 0, 0) | {"context": 27}
    assert accuracy(project, test) >= accuracy(project, test, "--version", 1) - 0.01


def test_a_skewed_drift_is_followed(project):
    adapt(project, turned(skewed(2000), 0, 27))
    test = turned(TEST, 27, 27)
    # The gain is 0.2 to 0.3. Seed and rounding decide how the two rarest classes fare.
    assert accuracy(project, test) > accuracy(project, test, "--version", 1) + 0.15


def test_garbage_is_set_aside_and_adaptation_carries_on(project):
    noise = np.random.default_rng(0).integers(256, size=(200, 28, 28), dtype=np.uint8)
    faults = {10: noise, 20: np.zeros_like(noise), 26: np.repeat(TEST.x[:1], 200, axis=0)}
    for context, frames in faults.items():
        save(project.inbox / f"{context}.npz", {"x": frames, "context": context})
    adapt(project, turned(STREAM[:2100], 0, 30))
    garbage = [hold for hold in ask(project, "held", "list") if hold["kind"] == "garbage"]
    assert [hold["domain"] for hold in garbage] == [10, 20, 30]
    assert [hold["samples"] for hold in garbage] == [200, 200, 200]
    assert accuracy(project, turned(TEST, 30, 30)) > 0.9


def test_nothing_made_from_a_jump_goes_live_even_when_released(project):
    stream = turned(STREAM[:600], 90, 90) | {"context": np.linspace(0, 24, 600)}
    stream["x"][:200] = STREAM.x[:200]
    adapt(project, stream)
    assert sum(count for _, count, _ in held(project)) == pytest.approx(400, abs=10)
    assert "too unlike any adapted domain" in cli(project, "status").stdout
    ask(project, "held", "release", "--yes")
    adapt(project)
    assert ask(project, "status")["live"] == 1
    assert {version["verdict"] for version in ask(project, "history")[1:]} == {"refused"}


def test_files_out_of_order_wait_for_the_gap_to_fill(project):
    parts = [turned(STREAM[700 * i : 700 * (i + 1)], 10 * i, 10 * i + 9.9) for i in range(5)]
    adapt(project, parts[4], parts[3])
    assert ask(project, "status")["live"] == 1
    adapt(project, parts[0], parts[2], parts[1])
    assert held(project) == []
    assert accuracy(project, turned(TEST, 48, 48)) > 0.88


def test_a_context_that_steps_from_domain_to_domain_is_followed(project):
    adapt(project, *(turned(STREAM[700 * i : 700 * i + 400], 10 * i, 10 * i) for i in (1, 2, 3)))
    assert held(project) == []
    assert accuracy(project, turned(TEST, 30, 30)) > 0.85


def test_a_nearly_black_frame_is_not_taken_for_scaled_pixels(project):
    body = json.loads(json.dumps(request(np.eye(28, dtype=int)[None], datatype="UINT8")))
    assert protocol.unpack_message(body, project.spec)[0].x.sum() == 28
