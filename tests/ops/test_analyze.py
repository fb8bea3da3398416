"""Shift analysis, on small versions of the scenarios."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from scenarios import glare
from support import ask, cli, convoy, join, orbit, refusal, save, scenes

from cueline.daemon.cli.main import main
from cueline.daemon.gate.reasons import Reason
from cueline.daemon.ops.setup import demo_data
from cueline.daemon.stream import coverage
from cueline.daemon.stream.axis import Axis

SOURCE, STREAM, _ = demo_data.bundled(np.random.default_rng(0))
STREAM = STREAM[:2000]
CONTEXT = np.linspace(0, 90, len(STREAM))
LATE = CONTEXT > 40


def analysis(folder, source, stream, *options):
    files = save(folder / "stream.npz", stream), "--source", save(folder / "source.npz", source)
    result = CliRunner().invoke(main, ["analyze", *map(str, files), *options, "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def noisy(x):
    rng = np.random.default_rng(0)
    x[700:800] = rng.integers(256, size=x[700:800].shape)
    return x


STREAMS = {
    "rotate": (lambda: demo_data.turn(STREAM.x, CONTEXT), "continuous", "coss"),
    "garbage": (lambda: noisy(demo_data.turn(STREAM.x, CONTEXT)), "continuous", "coss"),
    "still": (lambda: STREAM.x, "none", "none"),
    "jump": (lambda: demo_data.turn(STREAM.x, 90 * LATE), "discrete", "teach"),
    "lights": (
        lambda: np.where(LATE[:, None, None], glare(STREAM.x, np.random.default_rng(0)), STREAM.x),
        "discrete",
        "ssup",
    ),
}


@pytest.mark.parametrize("name", STREAMS)
def test_it_tells_the_shifts_apart(tmp_path, name):
    images, shift, method = STREAMS[name]
    found = analysis(tmp_path, {"x": SOURCE.x, "y": SOURCE.y}, {"x": images(), "context": CONTEXT})
    assert (found["shift"], found["method"]) == (shift, method)
    assert [jump["low"] for jump in found["jumps"]] == pytest.approx(
        [40] * (shift == "discrete"), abs=1
    )
    assert found["garbage"] == 0.05 * (name == "garbage")
    assert found["held"] == pytest.approx(LATE.mean() * (shift == "discrete"), abs=0.1)


def test_a_new_class_mix_is_no_shift(tmp_path):
    stream = orbit(0, 0, 1500)
    in_turn = {"x": stream["x"][np.argsort(stream["y"])]}
    assert analysis(tmp_path, orbit(0, 0, 500), in_turn)["shift"] == "none"


def test_it_does_not_advise_coss_for_a_drift_that_the_gate_holds(tmp_path):
    x = np.random.default_rng(0).normal(size=(4000, 3))
    source, stream = x[:2000], x[2000:] + np.linspace(0, 1, 2000)[:, None]
    found = analysis(tmp_path, {"x": source, "y": 1 * (source[:, 0] > 0)}, {"x": stream})
    assert (found["shift"], found["method"]) == ("continuous", "teach")
    assert found["held"] > 0.5 and "no gap parts the classes" in found["advice"]


def test_it_advises_the_tracker_for_overlapping_classes_that_move(tmp_path):
    found = analysis(tmp_path, convoy(0, 120, 1200), convoy(120, 500, 3000))
    assert (found["shift"], found["method"], found["held"]) == ("continuous", "tracker", 0)


def test_a_dusk_with_no_transition_is_discrete_and_one_with_is_not(tmp_path):
    day, options = scenes(0, 0, 200), ("--task", "segment")
    sudden = analysis(tmp_path, day, scenes(8, 8, 60), *options)
    assert (sudden["shift"], sudden["method"]) == ("discrete", "ssup")
    assert [(gap["low"], gap["high"]) for gap in sudden["gaps"]] == [(0, 8)]
    assert analysis(tmp_path, day, scenes(0, 8, 700), *options)["shift"] == "continuous"


def test_in_a_project_it_uses_the_source_and_period_and_stores_nothing(fresh):
    before = ask(fresh, "events")
    file = save(fresh.folder / "new.npz", join(orbit(-50, 20, 1500), orbit(40, 50, 200)))
    found = ask(fresh, "analyze", file)
    spans = {key: [(s["low"], s["high"]) for s in found[key]] for key in ("gaps", "forthcoming")}
    assert spans == {"gaps": [(20, 40)], "forthcoming": [(50, 310)]}
    assert found["progression"] == "forthcoming" and 360 % found["domain_width"] == 0
    assert "Not seen yet 50 to 310" in " ".join(cli(fresh, "analyze", file).stdout.split())
    assert ask(fresh, "events") == before
    stuck = save(file, {"x": np.ones((50, 3)), "context": np.zeros(50)})
    assert Reason.STUCK.value in cli(fresh, "analyze", stuck).stdout
    assert "at least 10" in refusal(fresh, "analyze", save(file, orbit(0, 0, 3)))


def test_a_quicker_drift_gets_narrower_domains(tmp_path):
    stream = orbit(0, 50, 2000)
    slow, quick = (
        analysis(tmp_path, orbit(0, 0, 500), stream | {"context": stream["context"] * stretch})
        for stretch in (10, 1)
    )
    assert slow["domain_width"] == 10 * quick["domain_width"] < 500


def test_hourly_readings_have_no_gaps():
    day = coverage.coverage(Axis(1, 24), np.array([12.0]), np.arange(48.0))
    assert day == {"covered": [{"low": 0, "high": 24}], "gaps": [], "forthcoming": []}
