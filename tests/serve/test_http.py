import json
from pathlib import Path

import numpy as np
import pytest
from support import ask, blob_file, orbit, outputs, predict, request, running, wait_for

SAMPLES = orbit(0, 100, 12, seed=2)


@pytest.fixture(scope="module")
def server(adapted_template):
    with running(adapted_template, "serve", CUELINE_SERVE__MAX_BODY_MIB="1") as server:
        yield server


@pytest.fixture
def client(server):
    return server[1]


def test_health_and_metadata(client):
    assert client.get(client.base_url.join("/v2/health/live")).json() == {"live": True}
    assert client.get(client.base_url.join("/v2/health/ready")).json() == {"ready": True}
    metadata = client.get("versions/1").json()
    assert metadata["inputs"][0] == {"name": "x", "datatype": "FP32", "shape": [-1, 3]}
    assert metadata["outputs"][0] == {"name": "label", "datatype": "BYTES", "shape": [-1]}


@pytest.mark.parametrize("context", [SAMPLES["context"], None], ids=["by context", "by cue"])
@pytest.mark.parametrize("repeats", [1, 500])
def test_the_server_agrees_with_predict(client, adapted, context, repeats):
    expected = predict(adapted, SAMPLES, *["--cue-only"] * (context is None))
    contexts = None if context is None else np.tile(context, repeats)
    response = client.post(
        "infer", json=request(np.tile(SAMPLES["x"], (repeats, 1)), contexts) | {"id": "7"}
    )
    answers = outputs(response)
    assert (response.json()["model_version"], response.json()["id"]) == (
        str(expected["version"][0]),
        "7",
    )
    assert answers["label"][-12:].tolist() == expected["label"].tolist()
    assert answers["domain"][-12:].tolist() == expected["domain"].tolist()
    assert answers["probabilities"][-12:] == pytest.approx(expected["probabilities"], abs=1e-5)
    assert answers["probabilities"].sum(1) == pytest.approx(1, abs=1e-5)


def test_an_old_version_answers_under_its_own_route(client):
    response = client.post("versions/1/infer", json=request(SAMPLES["x"], SAMPLES["context"]))
    assert (response.json()["model_version"], set(outputs(response)["domain"])) == ("1", {0})


def tensor(**changes):
    fields = {"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [1, 2, 3]} | changes
    return json.dumps({"inputs": [fields]})


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (tensor(shape=[1, 2], data=[1, 2]), "shape [1, 2]"),
        (tensor(shape=[2, 3]), "holds 3 values"),
        (tensor(shape=[-1, 3]), "positive integers"),
        (tensor(shape=[2, 3], data=[[1, 2], [3, 4], [5, 6]]), "nested as [3, 2]"),
        (tensor(shape=[2, 3], data=[[1, 2, 3], [4]]), "uneven nesting"),
        (tensor(datatype="BYTES"), "datatype 'BYTES'"),
        (tensor(parameters={"binary_data_size": 12}), "0 bytes are left"),
        (tensor(parameters=[1]), "must be an object"),
        (tensor(datatype="UINT8", data=[1, 2, 300]), "datatype UINT8"),
        (tensor(data=[1, "2", 3]), "text"),
        (tensor(data=[1, float("nan"), 3]), "NaN"),
        (tensor(data=[1, None, 3]), "NaN"),
        (tensor(data=[1, 1e200, 3]), "finite"),
        (tensor(data=[3e38, 3e38, 3e38]), "overflows"),
        (tensor(name="image"), "'image' is not one of the inputs"),
        ('{"inputs": []}', "no input named 'x'"),
        ("[]", "JSON object"),
        ("[" * 5000, "not valid JSON"),
        (b"\xff", "not valid JSON"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_a_bad_request_gets_a_400_that_names_the_cause(client, body, words):
    response = client.post("infer", content=body)
    assert response.status_code == 400
    assert words in response.json()["error"]


@pytest.mark.parametrize("path", ["../other/infer", "versions/999/infer", "versions/x/infer", "no"])
def test_what_does_not_exist_gets_a_404(client, path):
    response = client.post(client.base_url.join(path), content=tensor())
    assert (response.status_code, list(response.json())) == (404, ["error"])


@pytest.mark.parametrize("body", [b" " * 2**21, iter([b" " * 2**20] * 2)], ids=["sized", "chunked"])
def test_an_oversized_request_is_refused(client, body):
    assert client.post("infer", content=body).status_code == 413


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_the_server_never_loads_tensorflow(server):
    process, client = server
    outputs(client.post("infer", json=request(SAMPLES["x"])))
    libraries = Path(f"/proc/{process.pid}/maps").read_text()
    assert "onnxruntime" in libraries
    assert "libtensorflow" not in libraries


def test_a_version_that_fails_to_load_leaves_the_old_one_answering(adapted, capfd):
    store, last = adapted.store, ask(adapted, "status")["live"]
    blob_file(store, store.versions.manifest(1).domains[0].model).write_bytes(b"rot")
    with running(adapted, "serve") as (_, client):
        store.versions.move_live(1, None, "rollback", "me")
        wait_for(lambda: "Still serving" in capfd.readouterr().err)
        assert client.post("infer", content=tensor()).json()["model_version"] == str(last)
