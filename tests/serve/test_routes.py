"""/predict, /metrics and /docs, and binary and compressed request bodies."""

import gzip
import io
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import ask, orbit, outputs, predict, request, running, scenes, scraped

from cueline.daemon.serve import protocol
from cueline.daemon.settings import DataSettings
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec

SAMPLES = orbit(60, 60, 4, seed=2)


@pytest.fixture(scope="module")
def client(adapted_template):
    settings = {"CUELINE_SERVE__MAX_BODY_MIB": "4", "CUELINE_DATA__COLUMNS": "a,b,c"}
    with running(adapted_template, "serve", **settings) as (_, client):
        client.base_url = client.base_url.join("/")
        yield client


def test_predict_answers_with_class_names(client, adapted):
    expected, (a, b, c) = predict(adapted, SAMPLES), SAMPLES["x"][0].tolist()
    answer = client.post("predict", json={"c": c, "b": b, "a": a, "context": 60}).json()
    probabilities = dict(zip(["ash", "birch", "cedar"], expected["probabilities"][0], strict=True))
    assert answer == {
        "label": SAMPLES["y"][0],
        "probabilities": pytest.approx(probabilities, abs=1e-6),
        "domain": 60,
        "version": expected["version"][0],
        "covered": True,
    }
    assert client.post("predict?context=60", json={"x": [a, b, c]}).json() == answer
    assert client.post("predict?context=60", content=f"a;b;c\n{a};{b};{c}\n").json() == [answer]
    assert client.post("predict?version=1", json={"x": [a, b, c]}).json()["version"] == 1


def test_an_image_file_gets_its_mask(scenery):
    frame, file = scenes(0, 0, 1, seed=2), io.BytesIO()
    Image.fromarray(frame["x"][0]).save(file, "PNG")
    with running(scenery, "serve") as (_, client):
        answer = client.post(client.base_url.join("/predict"), content=file.getvalue()).json()
    (mask,) = predict(scenery, frame)["label"]
    assert answer["label"] == mask.tolist()
    assert answer["shares"]["2"] == pytest.approx((mask == 2).mean())


def unpacks_to(size):
    file = io.BytesIO()
    np.savez_compressed(file, x=np.zeros((size // 12, 3), np.float32))
    return file.getvalue()


@pytest.mark.parametrize(
    ("path", "options", "status", "words"),
    [
        ("predict?contxt=6", {"json": {"x": [1, 2, 3]}}, 400, "no parameter 'contxt'"),
        ("predict", {"json": {"x": [1, 2, 3], "contxt": 6}}, 400, "no 'contxt'"),
        ("predict", {"json": {"a": 1, "b": 2}}, 400, "'c'"),
        ("predict", {"json": [{"A": 1, "b": 2, "c": None}, {"a": 1, "c": 3}]}, 400, "2 lacks 'b'"),
        ("predict", {"json": [1, 2, 3]}, 400, '{"x": [...]}'),
        ("predict", {"content": b'{"a": 1}\n{"a": 2}\n'}, 400, "?name=rows.jsonl"),
        ("predict", {"content": gzip.compress(b"a,b\n")}, 400, "Content-Encoding: gzip"),
        ("ingest", {"headers": {"Authorization": "Bearer x"}}, 401, "not accepted"),
        ("v2/models/default/infer?context=6", {"json": {}}, 400, "is an input tensor"),
        ("predict", {"files": {"file": b"a"}}, 400, "--data-binary"),
        ("predict", {"content": unpacks_to(2**23)}, 400, "limit of 4 MiB"),
        ("predict", {"content": unpacks_to(120)[:-9]}, 400, "--data-binary"),
        ("v2/models/default/infer", {"content": b"\x89PNG"}, 400, "/predict"),
        ("v2", {}, 405, "Use GET"),
        *(
            ("predict", {"content": body, "headers": {"Content-Encoding": kind}}, status, words)
            for body, kind, status, words in [
                (gzip.compress(b" " * 2**26), "gzip", 413, "serve.max_body_mib"),
                (gzip.compress(b"{}")[:-4], "gzip", 400, "whole gzip"),
                (b"{}", "gzip", 400, "not valid gzip"),
                (b"{}", "br", 415, "not gzip"),
            ]
        ),
    ],
)
def test_every_failure_has_one_shape(client, path, options, status, words):
    response = client.post(path, **options)
    assert (response.status_code, list(response.json())) == (status, ["error"])
    assert words in response.json()["error"]


def test_head_gets_the_headers_alone(client):
    for _ in range(2):
        response = client.head("v2/health/live")
        assert (response.status_code, response.content) == (200, b"")


def test_long_json_gives_the_same_answers_and_errors(client):
    x = np.tile(SAMPLES["x"], (12_000, 1))
    message = request(x, [60.0])
    answers = outputs(client.post("v2/models/default/infer", json=message))
    assert answers["label"].tolist() == SAMPLES["y"].tolist() * 12_000
    message["inputs"][0]["data"][-1] = "a"
    assert "holds text" in client.post("v2/models/default/infer", json=message).json()["error"]


def test_a_context_may_be_text(client):
    message = request(orbit(30, 30, 4)["x"])
    message["inputs"].append({"name": "context", "datatype": "BYTES", "shape": [1], "data": ["31"]})
    assert set(outputs(client.post("v2/models/default/infer", json=message))["domain"]) == {30}


def test_prometheus_sees_requests_and_the_store(client, adapted):
    before, status = scraped(client), ask(adapted, "status")
    client.post("v2/models/default/infer", json=request(orbit(90, 90, 4)["x"], [90.0]))
    after = scraped(client)
    for key, more in {
        ("cueline_predictions_total", "90", "context"): 4,
        ("cueline_request_seconds_count", "infer", "200"): 1,
    }.items():
        assert after[key] - before.get(key, 0) == more
    assert after["cueline_live_version",] == status["live"]
    assert after["cueline_increments_total", "coss", "passed"] == status["versions"] - 1
    assert after["cueline_backlog_samples",] == after["cueline_adapting",] == 0


def test_the_api_page_stands_alone_and_its_examples_work(client):
    schema, page = client.get("openapi.json").json(), client.get("docs").text
    assert all(f" {path}</h2>" in page for path in schema["paths"])
    assert not re.search(r'(src|href)="\w+:', page)
    for path in ("/v2/models/{name}/infer", "/predict"):
        body = schema["paths"][path]["post"]["requestBody"]["content"]["application/json"]
        client.post(path.format(name="default"), json=body["example"]).raise_for_status()


def test_the_document_gives_each_routes_query_and_answer(client):
    paths = client.get("openapi.json").json()["paths"]
    for path, names in {"/predict": "name context version", "/ingest": "name context"}.items():
        assert [p["name"] for p in paths[path]["post"]["parameters"]] == names.split()
    content = paths["/v2/models/{name}"]["get"]["responses"]["200"]["content"]
    metadata = client.get("v2/models/default").json()
    assert content["application/json"]["schema"]["required"] == list(metadata)


JUNK = (
    st.none()
    | st.booleans()
    | st.integers(-2, 2**63)
    | st.text(max_size=2)
    | st.lists(st.integers(-1, 4), max_size=3)
)


@given(st.data())
def test_a_damaged_binary_request_is_read_right_or_refused(data):
    x, text = np.arange(6, dtype="<f4").reshape(2, 3), (b"\1\0\0\0" + b"5") * 2
    inputs = [
        {"name": "x", "datatype": "FP32", "shape": [2, 3], "parameters": {"binary_data_size": 24}},
        {
            "name": "context",
            "datatype": "BYTES",
            "shape": [2],
            "parameters": {"binary_data_size": 10},
        },
    ]
    whole = json.dumps({"inputs": inputs}).encode()
    places = [
        (owner, key)
        for tensor in inputs
        for owner in (tensor, tensor["parameters"])
        for key in owner
    ]
    for owner, key in data.draw(st.lists(st.sampled_from(places), max_size=2)):
        owner[key] = data.draw(JUNK)
    header = json.dumps({"inputs": inputs}).encode()
    tail = bytearray(text)
    for place in data.draw(st.lists(st.integers(0, 9), max_size=1)):
        tail[place] = data.draw(st.integers(0, 255))
    length = len(header) + data.draw(st.sampled_from([0, 0, 0, 0, -1, 1, 99]))
    spec = Spec((3,), (0, 1), 1, None, 9)
    try:
        unpacked = protocol.unpack(header + x.tobytes() + tail, length, spec)
        samples = protocol.samples_of(unpacked, spec, DataSettings())
    except BadInputError:
        assert (header, length, tail) != (whole, len(whole), text)
    else:
        assert np.array_equal(samples.x, x) and samples.context.shape == (2,)
