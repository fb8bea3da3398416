"""The fast paths for large models."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from support import orbit

from cueline.daemon import bfloat16
from cueline.daemon.graph_runner import Graph
from cueline.daemon.serve import precision, router
from cueline.daemon.serve.hot_swap import HotSwap
from cueline.daemon.serve.precision import LowerPrecision
from cueline.daemon.serve.router import Router
from cueline.daemon.serve.runtime import Runtime

# Without its context, a sample from anywhere on the orbit may lie on a class boundary.
X = orbit(0, 360, 2000, seed=5)["x"]


@pytest.fixture(autouse=True)
def every_model_is_large(monkeypatch):
    monkeypatch.setattr(router, "_LARGE_SECONDS", 0)


def answers_before_and_after(project, monkeypatch, compile, speedup=4):
    seconds = iter([speedup, 1])
    monkeypatch.setattr(precision, "_seconds", lambda *_: next(seconds))
    runtime = Runtime(project.store.blobs, 4)
    served = Router(1, project.store.versions.manifest(1), runtime)
    before = served.predict(X)
    LowerPrecision(project.store, runtime, compile).try_one(served)
    return before, served.predict(X)


def rounding(error, graph, weights, threads):
    """A stand-in for bfloat16 that is off by up to `error`, on any processor."""
    exact, rng = Graph(graph, list(weights.values()), threads), np.random.default_rng(0)
    return lambda x: exact(x) + rng.uniform(-error, error, (len(x), 3)).astype(np.float32)


def test_close_calls_are_answered_in_full_precision(fresh, monkeypatch):
    before, after = answers_before_and_after(fresh, monkeypatch, partial(rounding, 0.04))
    assert 0.5 < (before.outputs != after.outputs).any(1).mean() < 1
    assert (before.label == after.label).all()


@pytest.mark.parametrize(("error", "speedup"), [(0.2, 4), (0.01, 1.1)])
def test_full_precision_stays_if_answers_differ_or_little_is_gained(
    fresh, monkeypatch, error, speedup
):
    before, after = answers_before_and_after(fresh, monkeypatch, partial(rounding, error), speedup)
    assert np.array_equal(before.outputs, after.outputs)


def test_openvino_gives_the_same_labels(fresh, monkeypatch):
    pytest.importorskip("openvino")
    calls = []

    def counted(*arguments):
        run = bfloat16.compiled(*arguments)
        return lambda x: calls.append(len(x)) or run(x)

    before, after = answers_before_and_after(fresh, monkeypatch, counted)
    assert calls[-1] == len(X) and (before.label == after.label).mean() > 0.995
    assert np.allclose(before.outputs, after.outputs, atol=0.1)


def test_openvinos_telemetry_cannot_load():
    code = "import cueline; import openvino_telemetry"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "halted; None in sys.modules" in done.stderr


def test_a_rollback_answers_before_all_its_models_have_loaded(adapted, monkeypatch):
    swap = HotSwap(adapted.store, adapted.settings.serve)
    target, live_while_warming = swap.live.version - 1, []
    monkeypatch.setattr(
        Router, "warm", lambda *_: live_while_warming.append(swap.live.version) or 1
    )
    for version in (target, target + 1):
        swap._switch(version)
    assert live_while_warming == [target, target]


def test_the_model_for_a_bare_rollback_is_loaded_beforehand(adapted):
    swap = HotSwap(adapted.store, adapted.settings.serve)
    versions, graph = adapted.store.versions, swap.live.manifest.graphs["model"]
    target = versions.get(swap.live.version - 1)
    swap._runtime.trim(0)
    swap._load_rollback_target()
    assert versions.manifest(target.id).domains[target.domain].model in swap._runtime.loaded(graph)
