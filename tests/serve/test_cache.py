"""How many models a server keeps loaded."""

from dataclasses import replace

import numpy as np
import pytest
from support import orbit

from cueline.daemon.serve.router import Router
from cueline.daemon.serve.runtime import Runtime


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
