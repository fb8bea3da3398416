import subprocess
import sys

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from support import ask, orbit, predict, refusal, save, scenes

from cueline.daemon.graph_runner import Graph
from cueline.daemon.learn.networks.parts import stack
from cueline.daemon.learn.networks.serving_graphs import export_graph

SAMPLES = orbit(-400, 400, 161, seed=2)  # Every 5°, so on the edges of domains too.
PLAIN_KERAS = """
import sys, keras, numpy as np
sys.modules["cueline"] = None
np.save("out.npy", keras.saving.load_model("m.keras").predict(np.load("in.npz")["x"], verbose=0))
"""


def run_keras(path, inputs):
    tensors = list(inputs.values())
    return keras.saving.load_model(path).predict_on_batch(tensors if tensors[1:] else tensors[0])


def run_onnx(path, inputs):
    return onnxruntime.InferenceSession(path).run(["probabilities"], inputs)[0]


def run_tflite(path, inputs):
    return tf.lite.Interpreter(str(path)).get_signature_runner()(**inputs).popitem()[1]


RUNNERS = {".keras": run_keras, ".onnx": run_onnx, ".tflite": run_tflite}


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
@pytest.mark.parametrize("by_context", [False, True])
@pytest.mark.parametrize("suffix", RUNNERS)
def test_an_export_agrees_with_the_server(adapted, suffix, by_context):
    path, live = adapted.folder / f"model{suffix}", ask(adapted, "status")["live"]
    report = ask(adapted, "export", live, path, *["--by-context"] * by_context)
    inputs = {name: SAMPLES[name].reshape(161, -1).astype("f4") for name in report["inputs"]}
    expected = predict(adapted, SAMPLES, *["--cue-only"] * (not by_context))["probabilities"]
    assert np.allclose(RUNNERS[suffix](path, inputs), expected, atol=1e-4)


def test_plain_keras_loads_a_taught_segmenter(scenery):
    labelled = scenes(4, 4, 20)
    labelled["y"][:, :2] = 9
    ask(scenery, "teach", save(scenery.folder / "in.npz", labelled))
    assert ask(scenery, "export", 2, scenery.folder / "m.keras")["classes"] == [0, 1, 2, 9]
    subprocess.run([sys.executable, "-c", PLAIN_KERAS], cwd=scenery.folder, check=True)
    expected = predict(scenery, labelled, "--cue-only")["probabilities"]
    assert np.allclose(np.load(scenery.folder / "out.npy"), expected, atol=1e-3)
    ask(scenery, "export", 2, path := scenery.folder / "m.onnx")
    assert np.allclose(run_onnx(path, {"x": labelled["x"].astype("f4")}), expected, atol=1e-3)


def test_an_unknown_format_is_refused(fresh):
    assert "must end in .keras" in refusal(fresh, "export", 1, fresh.folder / "model.pt")


def test_scaling_by_colour_still_converts_to_onnx():
    scale, offset = [0.5, 2, -1], [3, 0, 7]
    steps = [keras.layers.Rescaling(scale, offset), keras.layers.AveragePooling2D(2)]
    trunk = stack("trunk", (4, 6, 3), [*steps, keras.layers.Rescaling(scale, offset)])
    graph = Graph(export_graph(trunk), [], threads=1)
    x = np.random.default_rng(0).random((3, 4, 6, 3), np.float32)
    assert graph.platform == "onnx_onnxv1"
    np.testing.assert_allclose(graph(x), trunk(x), atol=1e-5)
