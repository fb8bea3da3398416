"""Running a guide's own commands."""

import re
import shlex
import subprocess
from pathlib import Path

from support import COMMAND

GUIDES = Path(__file__).parents[1] / "docs" / "guides"


def follow(name, folder):
    """Run each `$` line of the guide's console blocks, starting in `folder`.

    Every command must succeed, and print the lines that the guide shows below it.
    """
    blocks = re.findall(r"```console\n(.*?)```", (GUIDES / name).read_text("utf-8"), re.DOTALL)
    steps = re.split(r"^\$ ", "".join(blocks), flags=re.MULTILINE)[1:]
    assert steps
    for command, *shown in map(str.splitlines, steps):
        script = f'cueline() {{ {shlex.join(COMMAND)} "$@"; }}\nset -e\n{command}\necho\npwd'
        done = subprocess.run(
            ["bash", "-c", script],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        assert [line for line in shown if line not in done.stdout] == [], done.stdout
        folder = done.stdout.splitlines()[-1]
