import pytest
from hypothesis import settings
from support import adapt, copy, join, orbit, save, scenes

from cueline.daemon.ops.init import init

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=100, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def fresh_template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fresh")
    probes = join(*(orbit(angle, angle, 60, seed=1) for angle in range(0, 91, 30)))
    files = save(folder / "source.npz", orbit(0, 0, 500)), save(folder / "probes.npz", probes)
    return init(folder / "project", *files, {"stream": {"period": 360, "domain_width": 30}})


@pytest.fixture(scope="session")
def adapted_template(fresh_template, tmp_path_factory):
    project = copy(fresh_template, tmp_path_factory.mktemp("adapted") / "project")
    adapt(project, orbit(0, 100, 1000))
    return project


@pytest.fixture(scope="session")
def scenery_template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenery")
    files = save(folder / "day.npz", scenes(0, 0, 200)), save(folder / "dusk.npz", scenes(8, 8, 20))
    options = {"stream": {"domain_width": 4}, "model": {"task": "segment"}}
    return init(folder / "project", *files, options | {"learn": {"opening_epochs": 12}})


@pytest.fixture
def scenery(scenery_template, tmp_path):
    """Version 1 of a segmenter, with domains 4 wide."""
    return copy(scenery_template, tmp_path / "scenery")


@pytest.fixture
def fresh(fresh_template, tmp_path):
    """Version 1 of the orbit, with period 360 and domains 30 wide."""
    return copy(fresh_template, tmp_path / "fresh")


@pytest.fixture
def adapted(adapted_template, tmp_path):
    """The same, adapted out to 100°."""
    return copy(adapted_template, tmp_path / "adapted")
