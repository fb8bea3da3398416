import os
import uuid

import pytest
from boxes import coco, yard
from hypothesis import settings
from services import KEYS, moved, postgres_database, seaweed
from support import adapt, copy, join, orbit, save, scenes

from cueline.daemon.ops.setup.init import init

# Tests run side by side, and their networks are too small to gain from threads.
for name in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"):
    os.environ.setdefault(name, "1")

# Selenium's driver manager would report its use. Importing cueline has seen to ONNX Runtime.
os.environ["SE_AVOID_STATS"] = "true"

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


@pytest.fixture(scope="session")
def detector_template(tmp_path_factory):
    """Version 1 of a detector, with domains 0.5 wide."""
    folder = tmp_path_factory.mktemp("yard")
    files = coco(folder / "clear", yard(0, 0, 200)), coco(folder / "hazy", yard(0.8, 0.8, 15))
    options = {"stream": {"domain_width": 0.5}, "model": {"task": "detect", "backbone": "none"}}
    return init(folder / "project", *files, options | {"learn": {"opening_epochs": 25}})


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("every_backend") and "place" in metafunc.fixturenames:
        metafunc.parametrize("place", ["sqlite", "postgresql", "s3"], indirect=True)


@pytest.fixture
def postgres():
    with postgres_database() as url:
        yield url


@pytest.fixture(scope="session")
def s3_address(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("seaweed")) as address:
        yield address


@pytest.fixture
def bucket(s3_address, monkeypatch):
    for name, value in (KEYS | {"AWS_ENDPOINT_URL": s3_address}).items():
        monkeypatch.setenv(name, value)
    return f"s3://tests/{uuid.uuid4().hex}"


@pytest.fixture
def place(request):
    """Copies a project: to SQLite and a folder, or for a test of every backend to each in turn."""
    match getattr(request, "param", "sqlite"):
        case "postgresql":
            store = {"url": request.getfixturevalue("postgres").render_as_string(False)}
        case "s3":
            store = {"blobs": request.getfixturevalue("bucket")}
        case _:
            return copy
    return lambda project, folder: moved(copy(project, folder.with_name("seed")), folder, **store)


@pytest.fixture
def fresh(fresh_template, tmp_path, place):
    """Version 1 of the orbit, with period 360 and domains 30 wide."""
    return place(fresh_template, tmp_path / "fresh")


@pytest.fixture
def adapted(adapted_template, tmp_path, place):
    """The same, adapted out to 100°."""
    return place(adapted_template, tmp_path / "adapted")
