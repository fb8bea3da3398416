"""The usual clients of the Open Inference Protocol, with their default settings."""

import asyncio

import numpy as np
import pytest
import tritonclient.http as triton
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from support import orbit, predict, running
from tritonclient.utils import InferenceServerException

SAMPLES = orbit(0, 100, 200, seed=2)
TENSORS = {"x": (SAMPLES["x"], "FP32"), "context": (SAMPLES["context"], "FP64")}


@pytest.fixture(scope="module")
def address(adapted_template):
    with running(adapted_template, "serve") as (_, client):
        yield client.base_url.netloc.decode()


def filled(kind, **options):
    inputs = [
        kind(name, list(values.shape), datatype) for name, (values, datatype) in TENSORS.items()
    ]
    for tensor, (values, _) in zip(inputs, TENSORS.values(), strict=True):
        tensor.set_data_from_numpy(values, **options)
    return inputs


def assert_as_predicted(project, answers):
    expected = predict(project, SAMPLES)
    assert answers["label"].astype(str).tolist() == expected["label"].tolist()
    assert np.array_equal(answers["domain"], expected["domain"])
    assert np.array_equal(answers["covered"], expected["covered"])
    assert np.allclose(answers["probabilities"], expected["probabilities"], atol=1e-6)


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_triton_infers(address, adapted, compression):
    options = {f"{way}_compression_algorithm": compression for way in ("request", "response")}
    with triton.InferenceServerClient(address) as client:
        result = client.infer("default", filled(triton.InferInput), **options)
    assert "binary_data_size" in result.get_output("label")["parameters"]
    assert_as_predicted(
        adapted, {n: result.as_numpy(n) for n in ("label", "probabilities", "domain", "covered")}
    )


def test_triton_picks_outputs_and_versions_and_reads_errors(address):
    wanted = [triton.InferRequestedOutput("domain"), triton.InferRequestedOutput("label", False)]
    with triton.InferenceServerClient(address) as client:
        assert client.is_server_live() and client.is_server_ready()
        assert client.is_model_ready("default", "1") and not client.is_model_ready("default", "99")
        assert client.get_model_metadata("default", "1")["versions"] == ["1"]
        result = client.infer("default", filled(triton.InferInput), "1", wanted, request_id="a")
        with pytest.raises(InferenceServerException, match="no model 'other'"):
            client.infer("other", filled(triton.InferInput))
    assert (result.get_response()["id"], result.as_numpy("probabilities")) == ("a", None)
    assert result.as_numpy("domain").tolist() == [0] * 200
    assert len(result.get_output("label")["data"]) == 200


@pytest.mark.parametrize("binary", [True, False])
def test_kserve_infers(address, adapted, binary):
    async def ask(url=f"http://{address}"):
        client = InferenceRESTClient(RESTConfig(protocol="v2"))
        try:
            assert await client.is_server_live(url) and await client.is_server_ready(url)
            assert await client.is_model_ready(url, "default")
            request = InferRequest("default", filled(InferInput, binary_data=binary))
            return await client.infer(url, request, "default")
        finally:
            await client.close()

    assert_as_predicted(adapted, {o.name: o.as_numpy() for o in asyncio.run(ask()).outputs})
