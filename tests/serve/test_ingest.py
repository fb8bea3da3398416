"""Samples that come over HTTP."""

import io

import numpy as np
import pytest
from PIL import Image
from support import orbit, request, running, scenes, wait_for

from cueline.daemon.stream.files import read_unlabelled
from cueline.store.records import State

STREAM = orbit(0, 10, 30)
TENSORS = request(STREAM["x"], STREAM["context"])


def ingest(project, client, token=None, **options):
    headers = {"Authorization": f"Bearer {token or project.token()}"}
    return client.post(client.base_url.join("/ingest"), headers=headers, **options)


def test_what_is_acknowledged_survives_a_kill_and_counts_once(fresh):
    arrays = io.BytesIO()
    np.savez(arrays, **STREAM)
    with running(fresh, "serve") as (process, client):
        assert ingest(fresh, client, json=TENSORS).json() == {"samples": 30, "new": 30}
        assert ingest(fresh, client, content=arrays.getvalue()).json() == {"samples": 30, "new": 0}
        assert "needs a context" in ingest(fresh, client, json=request(STREAM["x"])).text
        assert ingest(fresh, client, json=request(STREAM["x"]), params={"context": 7}).is_success
        process.kill()
    contexts = fresh.store.ledger.entries(State.QUEUED).context
    assert contexts.tolist() == [*STREAM["context"], *[7] * 30]


def test_ingest_needs_a_private_token(fresh):
    assert (fresh.folder / "state" / "token").stat().st_mode & 0o077 == 0
    with running(fresh, "serve") as (_, client):
        assert ingest(fresh, client, "a guess", json=TENSORS).status_code == 401
        assert client.post(client.base_url.join("/ingest"), json=TENSORS).status_code == 401
    assert fresh.store.ledger.backlog() == 0


def test_an_image_file_is_resized_as_in_the_inbox(scenery):
    frame = scenery.folder / "frame.png"
    Image.fromarray(scenes(3, 3, 1)["x"][0]).resize((60, 45)).save(frame)
    with running(scenery, "serve") as (_, client):
        answer = ingest(scenery, client, content=frame.read_bytes(), params={"context": 3})
        assert answer.json()["new"] == 1
        assert ingest(scenery, client, content=b"file\nframe.png\n").status_code == 400
    ledger = scenery.store.ledger
    stored = ledger.load(ledger.entries(State.QUEUED).id).x
    assert np.array_equal(stored, read_unlabelled(frame, scenery.spec, scenery.settings.data).x)


@pytest.mark.parametrize("learns", [False, True])
def test_predictions_are_learnt_from_only_if_asked(fresh, learns):
    environment = {"CUELINE_SERVE__LEARN_FROM_REQUESTS": "true"} if learns else {}
    with running(fresh, "serve", **environment) as (process, client):
        for message in (TENSORS, request(STREAM["x"])):
            client.post("infer", json=message).raise_for_status()
        process.terminate()
        wait_for(lambda: process.poll() is not None)
    assert fresh.store.ledger.backlog() == 30 * learns
