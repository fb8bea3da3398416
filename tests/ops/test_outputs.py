"""A command replaces its own earlier output, and no other file."""

import numpy as np
import pytest
from support import ask, orbit, refusal, save

from cueline.daemon.ops.data import prediction_files


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["predict", "asked.npz", "--output"], "source.csv"),
        (["predict", "asked.npz", "--output"], "source.npz"),
        (["metrics", "--csv"], "source.csv"),
        (["report"], "index.html"),
        (["export", 1], "model.keras"),
        (["export", 1], "model.onnx"),
        (["export", 1], "model.tflite"),
    ],
)
def test_only_an_earlier_output_is_overwritten(fresh, tmp_path, monkeypatch, command, name):
    monkeypatch.chdir(tmp_path)
    save("asked.npz", orbit(0, 0, 5))
    (file := tmp_path / name).write_text("row,label,domain,version\n1,ash,0,1\n")
    if name.endswith(".npz"):
        save(file, orbit(0, 0, 5))
    content = file.read_bytes()
    assert "will not overwrite" in refusal(fresh, *command, name)
    assert file.read_bytes() == content
    file.write_bytes(b"")
    for _ in range(2):
        ask(fresh, *command, name)
    assert file.read_bytes() not in (b"", content)


def test_a_write_that_fails_leaves_the_earlier_output(fresh, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError("No space left on device")

    command = ("predict", save(tmp_path / "a.npz", orbit(0, 0, 5)), "-o", tmp_path / "out.npz")
    ask(fresh, *command)
    monkeypatch.setattr(prediction_files.np.lib.format, "write_array", fail)
    assert "No space" in refusal(fresh, *command)
    assert len(np.load(tmp_path / "out.npz")["label"]) == 5 and not list(tmp_path.glob(".*"))
