"""How many models a server keeps loaded."""

import asyncio
import json
import threading
from dataclasses import replace

import numpy as np
import pytest
from support import orbit, request

from cueline.daemon.serve.executors import Executors
from cueline.daemon.serve.inference import Inference
from cueline.daemon.serve.ingest import Ingester
from cueline.daemon.serve.metrics import Metrics
from cueline.daemon.serve.router import Router
from cueline.daemon.serve.runtime import Runtime
from cueline.store.records import Samples


@pytest.fixture
def twelve(fresh, monkeypatch):
    """A manifest with twelve models, the MiB of each, and the domains whose models get loaded."""
    blobs, manifest = fresh.store.blobs, fresh.store.versions.manifest(1)
    source = manifest.sources[0]
    *weights, bias = blobs.get_weights(source.model)
    for centre in range(30, 360, 30):
        model = blobs.put_weights([*weights, bias + np.float32(centre / 1000)])
        manifest = manifest.with_domains(replace(source.lent_to(centre, 0, 0), model=model))
    centres, loads, read = {d.model: c for c, d in manifest.domains.items()}, [], blobs.get_weights

    def counted(key):
        if key in centres:
            loads.append(centres[key])
        return read(key)

    monkeypatch.setattr(blobs, "get_weights", counted)
    return manifest, sum(weight.nbytes for weight in weights) / 2**20, loads


def visit(router, *contexts):
    for context in contexts:
        router.predict(orbit(0, 0, 1)["x"], np.array([context]))


def test_models_that_fit_are_all_loaded_at_once(fresh, twelve):
    manifest, mib, loads = twelve
    router = Router(1, manifest, Runtime(fresh.store.blobs, 64, mib=14 * mib))
    router.warm()
    visit(router, *manifest.domains)
    assert sorted(loads) == list(manifest.domains)


def test_of_too_many_the_likeliest_are_loaded_and_the_least_used_evicted(fresh, twelve):
    manifest, mib, loads = twelve
    router = Router(1, manifest, Runtime(fresh.store.blobs, 64, mib=7 * mib))
    router.warm(latest=180)
    assert loads[:2] == [180, 0] and loads[2:] in ([150], [210])
    visit(router, *manifest.domains)
    loads.clear()
    visit(router, 330, 300, 270, 240, 30)
    assert loads == [30]


def test_of_too_many_the_loaded_answer_on_the_event_loop_and_the_others_load_off_it(
    fresh, twelve, monkeypatch
):
    manifest, _, loads = twelve
    router, threads = Router(1, manifest, Runtime(fresh.store.blobs, 4)), []
    router.warm()
    assert router.seconds(Samples(orbit(0, 0, 1)["x"])) < 1

    def noted(*arguments, predict=router.predict, **options):
        found = predict(*arguments, **options)
        threads.append(threading.current_thread())
        return found

    async def domain_for(context):
        body = json.dumps(request(orbit(0, 0, 1)["x"], np.array([context]))).encode()
        outputs = json.loads((await inference.infer(router, body, None)).body)["outputs"]
        return next(each["data"][0] for each in outputs if each["name"] == "domain")

    monkeypatch.setattr(router, "predict", noted)
    monkeypatch.setattr(router, "seconds", lambda _: 0)
    ingester = Ingester(fresh.store, fresh.spec, fresh.settings)
    inference = Inference(fresh.settings, ingester, Metrics(), Executors(max_wait=1))
    contexts = [30.0 * (number // 2) for number in range(4, 24)]
    loads.clear()
    assert [asyncio.run(domain_for(context)) for context in contexts] == contexts
    assert loads == contexts[::2]
    assert [each is threading.main_thread() for each in threads] == [False, True] * 10
