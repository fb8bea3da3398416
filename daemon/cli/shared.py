"""What the commands have in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click
import orjson

from cueline.daemon import logs
from cueline.daemon.ops.formatting import AXIS
from cueline.daemon.ops.project import Project
from cueline.daemon.progress import Progress
from cueline.daemon.stream.axis import Axis
from cueline.daemon.text import printable_json, printable_lines

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
DATA = click.Path(exists=True, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
port_option = click.option(
    "--port", type=click.IntRange(0, 65535), help="Listen here instead of on serve.port."
)


def command(
    example: str, group: click.Group | None = None, name: str | None = None
) -> Callable[[Callable[..., None]], click.Command]:
    """Declare a command that takes --json, and whose help ends with this example."""
    declare = (group or click).command(name, epilog=f"Example: cueline {example}")
    return lambda function: json_option(declare(function))


def config_file() -> Path:
    return click.get_current_context().obj


def open_project(config: Path | None = None) -> Project:
    project = Project.open(config or config_file())
    click.get_current_context().call_on_close(project.store.db.engine.dispose)
    logs.configure(project.settings.log_format == "json")
    show_contexts_of(project.axis)
    return project


def refresh_estimates(project: Project) -> None:
    from cueline.daemon.ops.estimates.job import refresh_unattended  # It loads ONNX Runtime.

    refresh_unattended(project)


def show_contexts_of(axis: Axis) -> None:
    click.get_current_context().call_on_close(partial(AXIS.reset, AXIS.set(axis)))


def emit[T](as_json: bool, result: T, for_people: Callable[[T], str]) -> None:
    if as_json:
        text = orjson.dumps(result, option=orjson.OPT_INDENT_2).decode()
        click.echo(printable_json(text).encode())
    else:
        click.echo(printable_lines(for_people(result)))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on stderr, where that is a terminal."""
    from rich import console, progress

    columns: list[Any] = [
        "{task.description}",
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    ]
    terminal = console.Console(stderr=True)
    hidden = not terminal.is_terminal
    bar = progress.Progress(*columns, console=terminal, transient=True, disable=hidden)
    task = bar.add_task("")

    def update(label: str, done: int, total: int) -> None:
        bar.update(task, description=label, completed=done, total=total or None)
        bar.start()  # Started only now, since a prompt may come before the work.

    try:
        yield update
    finally:
        bar.stop()
