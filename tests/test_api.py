"""The Python API."""

import re
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, ask, orbit, predict

import cueline


def test_it_gives_what_the_commands_do(adapted):
    samples = orbit(0, 90, 30, seed=2)
    with cueline.open(adapted.folder) as plant:
        assert plant.history(domain=30) == ask(adapted, "history", "--domain", 30)
        assert plant.metrics() == ask(adapted, "metrics")
        answers, expected = (
            plant.predict(samples["x"], samples["context"]),
            predict(adapted, samples),
        )
        for name, values in expected.items():
            assert np.array_equal(getattr(answers, name), values)
        cued = plant.predict(samples["x"].tolist(), version=np.int64(4)).probabilities
        assert np.allclose(plant.load_model(4).predict_on_batch(samples["x"]), cued, atol=1e-5)
        assert plant.rollback(3, reason="test").live == ask(adapted, "status")["live"] == 3
        assert plant.predict(samples["x"], 30).version[0] == 3


@pytest.mark.parametrize(
    "call",
    [
        lambda plant: plant.predict([[1, 2]]),
        lambda plant: plant.predict([[1, 2, 3], [1]]),
        lambda plant: plant.predict([[1, 2, np.nan]]),
        lambda plant: plant.predict([[1, 2, 3]], "soon"),
        lambda plant: plant.load_model(99),
        lambda plant: plant.history(verdict="good"),
        lambda plant: plant.rollback(),
        lambda _: cueline.open("nowhere"),
    ],
)
def test_a_mistake_raises_its_own_error(fresh, call):
    with pytest.raises(cueline.CuelineError):
        call(cueline.open(fresh.folder))


def test_the_example_in_the_docs_runs(adapted):
    page = (ROOT / "docs" / "python.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    adapted.folder.rename(adapted.folder.with_name("plant"))
    np.savez(adapted.folder.with_name("evening"), **orbit(30, 30, 5))
    options = {"cwd": adapted.folder.parent, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", example], **options)
    assert done.returncode == 0, done.stderr
    assert "is live" in done.stdout
