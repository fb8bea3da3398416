"""The `cueline` command. Each subcommand imports what it needs, so that all start quickly."""

import gc
import signal
import sys
from pathlib import Path
from typing import Any

import click
from sqlalchemy.exc import DBAPIError

from cueline.daemon import logs
from cueline.daemon.cli import (
    analyze,
    bridge,
    control,
    data,
    demo,
    init,
    inspect,
    labels,
    run,
    storage,
)
from cueline.daemon.text import printable_lines
from cueline.store.database import explain
from cueline.store.errors import CuelineError

_SECTIONS = {
    "Start": "demo init analyze",
    "Run": "run serve ingest predict pause resume",
    "Inspect": "status history show metrics diff events evaluate map report",
    "Correct": "rollback promote held bridge",
    "Give labels": "ask label teach probe",
    "Keep": "backup restore verify gc pin export db",
}


class _Group(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(n, self.commands[n].short_help or "") for n in names.split()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (CuelineError, DBAPIError, OSError) as error:
            raise click.ClickException(printable_lines(explain(error))) from None


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-c",
    "--config",
    type=click.Path(path_type=Path),
    default="config.yaml",
    help="The project's config file.",
    show_default=True,
)
@click.version_option(package_name="cueline")
@click.pass_context
def main(ctx: click.Context, config: Path) -> None:
    """Keep a Keras model accurate while its inputs drift, without new labels.

    Start with `cueline demo`, or with `cueline init` for your own data.
    """
    ctx.obj = config
    gc.freeze()  # Else each full collection, and the exit, walks every module that is imported.
    logs.configure()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


for module in (analyze, bridge, control, data, demo, init, inspect, labels, run, storage):
    for command in module.COMMANDS:
        command.short_help = str(command.help).partition("\n")[0]  # Else click cuts it short.
        main.add_command(command)
