"""The commands on /docs work as they are shown, whatever the model takes."""

import html
import json
import re
import subprocess

import numpy as np
import pytest
from support import orbit, running, save

from cueline.daemon.ops.setup.init import init


def camera(folder):
    x = np.random.default_rng(0).integers(256, size=(24, 20, 20, 3), dtype=np.uint8)
    return save(folder / "source.npz", {"x": x, "y": np.arange(24) % 2})


def logger(folder):
    rows = orbit(0, 0, 60)
    lines = (
        f"2024-03-01 10:{minute:02},{x[0]},{x[1]},{y}\n"
        for minute, (x, y) in enumerate(zip(rows["x"], rows["y"], strict=True))
    )
    (file := folder / "source.csv").write_text("timestamp,it's $HOME,b,label\n" + "".join(lines))
    return file


@pytest.mark.parametrize(("source", "period"), [(camera, 24), (logger, None)])
def test_each_command_gets_an_answer(tmp_path, source, period):
    options = {"stream": {"domain_width": 2, "period": period}, "learn": {"opening_epochs": 1}}
    project = init(tmp_path / "project", source(tmp_path), None, options)
    with running(project, "serve") as (_, client):
        page = client.get(client.base_url.join("/docs")).text
        commands = map(html.unescape, re.findall(r'class="command">(.*?)</pre>', page, re.DOTALL))
        posts = [each for each in commands if "--data-binary" in each and "/label" not in each]
        assert len(posts) == 4
        for command in posts:
            shell = ["bash", "-c", f"export no_proxy=127.0.0.1\n{command}"]
            answer = subprocess.run(shell, cwd=project.folder, capture_output=True, check=True)
            assert "error" not in json.loads(answer.stdout), command
    assert project.store.ledger.backlog() == 1
