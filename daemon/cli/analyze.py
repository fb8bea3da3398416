"""Commands that compare versions, map the domains, and analyse a shift."""

from pathlib import Path
from typing import Any

import click

from cueline.daemon.cli import analyze_views as views
from cueline.daemon.cli.data import version_option
from cueline.daemon.cli.init import as_settings, reading_options
from cueline.daemon.cli.shared import (
    DATA,
    command,
    config_file,
    emit,
    open_project,
    show_contexts_of,
)
from cueline.daemon.stream.axis import Axis


@command("report week.html")
@click.argument("output", metavar="OUT.html", type=click.Path(dir_okay=False, path_type=Path))
def report(output: Path, as_json: bool) -> None:
    """Write the dashboard's charts as one HTML file that needs nothing else."""
    from cueline.daemon.web.report import write_report

    written = write_report(open_project(), output)
    emit(as_json, written, "Wrote {output}, with version {live} live.".format_map)


@command("diff 12 15")
@click.argument("a", type=int)
@click.argument("b", type=int)
def diff(a: int, b: int, as_json: bool) -> None:
    """Show which domains differ from version A to B, and what that does to their answers."""
    from cueline.daemon.ops.reports.diff import diff

    emit(as_json, diff(open_project(), a, b), views.diff)


@command("map --version 12", name="map")
@version_option
def domain_map(version: int | None, as_json: bool) -> None:
    """Show how far apart the domains, and any held samples, lie on a t-SNE map."""
    from cueline.daemon.ops.reports.tsne import domain_map

    emit(as_json, domain_map(open_project(), version), views.distances)


@command("analyze evening.npz")
@click.argument("file", type=DATA)
@click.option("--source", type=DATA, help="Compare with this source, and need no project.")
@reading_options
@click.option("--domain-width", type=click.FloatRange(0, min_open=True), help="As for `init`.")
def analyze(file: Path, source: Path | None, as_json: bool, **given: Any) -> None:
    """Tell how the unlabelled samples in FILE have shifted from the source, and what to use.

    With --source it runs before `init`, and takes that command's options for reading files.
    """
    from cueline.daemon import config
    from cueline.daemon.ops.data import analyze

    if source:
        written = config.read(config_file()) if config_file().is_file() else {}
        layers = (written, config.environment(), as_settings(given))
        settings = config.validated(config_file(), *layers)
        baseline = analyze.baseline_in(source, settings)
        show_contexts_of(Axis.of(baseline.spec))
    elif option := next((name for name, value in given.items() if value is not None), None):
        raise click.UsageError(f"--{option.replace('_', '-')} goes with --source.")
    elif not config_file().exists():
        raise click.UsageError(
            f"There is no {config_file()}. Give --source, or name a project with -c."
        )
    else:
        project = open_project()
        baseline, settings = analyze.baseline_of(project), project.settings
    emit(as_json, analyze.analyze(baseline, file, settings), views.analysis)


COMMANDS = (report, diff, domain_map, analyze)
