"""The rehearsal's verdicts on small tables, and the tracker that it may choose."""

import numpy as np
import pytest
from support import accuracy, adapt, ask, cli, save

from cueline.daemon.ops.setup.init import init


def convoy(start, stop, count, seed=0):
    """Two overlapping classes, one behind the other. In 200 of context they move their distance."""
    rng = np.random.default_rng([seed, count])
    context, y = np.linspace(start, stop, count), rng.integers(2, size=count)
    x = rng.normal(size=(count, 2)) + np.outer(y + context / 200, [2.7, 0])
    return {"x": x.astype(np.float32), "y": y, "context": context}


def started(folder, source, width=50, **learn):
    options = {"stream": {"domain_width": width}, "learn": learn}
    return init(folder, save(folder / "source.npz", source), options=options)


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    project = started(tmp_path_factory.mktemp("convoy"), convoy(0, 120, 1200))
    adapt(project, convoy(120, 370, 2000))
    return project


def test_overlapping_classes_that_move_in_the_source_get_the_tracker(tracked):
    assert ask(tracked, "show", 1)["rehearsal"]["methods"] == ["tracker"]
    assert "tracker suits: accuracy as recorded went from" in cli(tracked, "show", 1).stdout
    assert ask(tracked, "history")[-1]["method"] == "tracker"


@pytest.mark.parametrize("start", [275, 310, 360])
def test_each_model_of_the_tracker_fits_all_of_its_domain(tracked, start):
    test = convoy(start, start + 10, 2000, seed=1)
    assert accuracy(tracked, test, "--version", 1) < 0.65 and accuracy(tracked, test) > 0.87
