import numpy as np
import pytest
from hypothesis import settings
from support import adapt, copy, orbit, save

from cueline.daemon.ops.init import init

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=100, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def fresh_template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fresh")
    parts = [orbit(angle, angle, 60, seed=1) for angle in range(0, 91, 30)]
    probes = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    files = save(folder / "source.npz", orbit(0, 0, 500)), save(folder / "probes.npz", probes)
    return init(folder / "project", *files, {"stream": {"period": 360, "domain_width": 30}})


@pytest.fixture(scope="session")
def adapted_template(fresh_template, tmp_path_factory):
    project = copy(fresh_template, tmp_path_factory.mktemp("adapted") / "project")
    adapt(project, orbit(0, 100, 1000))
    return project


@pytest.fixture
def fresh(fresh_template, tmp_path):
    """Version 1 of the orbit, with period 360 and domains 30 wide."""
    return copy(fresh_template, tmp_path / "fresh")


@pytest.fixture
def adapted(adapted_template, tmp_path):
    """The same, adapted out to 100°."""
    return copy(adapted_template, tmp_path / "adapted")
