"""The command that adds to the stream without the inbox."""

from pathlib import Path

import click

from cueline.daemon.cli.shared import DATA, emit, json_option, open_project


@click.command(epilog="Example: cueline ingest monday.csv frames/")
@click.argument("files", metavar="FILE...", type=DATA, nargs=-1, required=True)
@json_option
def ingest(files: tuple[Path, ...], as_json: bool) -> None:
    """Store the samples in files or folders, for the daemon to learn from. The files stay."""
    from cueline.daemon.ops.data.ingest import ingest_files

    report = ingest_files(open_project(), files)
    emit(as_json, report, "Read {samples:,} samples, of which {new:,} were new.".format_map)


COMMANDS = (ingest,)
