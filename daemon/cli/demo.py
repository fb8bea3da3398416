"""`cueline demo`: the whole loop on digits that turn."""

import logging
import os
import shlex
import subprocess
import sys
from pathlib import Path

import click

from cueline.daemon.cli.shared import FILE, FOLDER, command, emit, port_option, progress_bar
from cueline.daemon.ops.formatting import estimated, percent, place, table
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.queries import Report


@command("demo --exit")
@click.option("--data", type=FILE, help="Use this mnist.npz instead of the bundled digits.")
@click.option(
    "--dir", "folder", type=FOLDER, help="A new folder for the project. [default: cueline-demo]"
)
@click.option(
    "--exit", "then_exit", is_flag=True, help="Stop after the results instead of serving."
)
@port_option
def demo(
    data: Path | None, folder: Path | None, then_exit: bool, port: int | None, as_json: bool
) -> None:
    """Adapt to handwritten digits that turn to 90°, then keep serving."""
    from cueline.daemon.ops.data import evaluate
    from cueline.daemon.ops.service import run
    from cueline.daemon.ops.setup import demo
    from cueline.daemon.web.site import Sites

    folder = demo.prepare(folder, data)
    click.echo(f"Training version 1 on upright digits, in {folder}", err=True)
    _init(folder)
    project = Project.open(folder / "config.yaml")
    logging.getLogger("cueline.daemon.ops").setLevel(logging.WARNING)
    click.echo("Adapting, without labels, as the digits turn to 90°", err=True)
    port = demo.free_port(project) if port is None else port
    with run.daemon([project], Sites([project]), port) as server:
        with progress_bar() as progress:
            demo.await_adaptation(project, progress)
        results: Report = {
            routing: evaluate.evaluate(project, folder / "test.npz", cue_only=routing == "cue")
            for routing in ("context", "cue")
        }
        results["estimates"] = demo.awaited_estimates(project)
        emit(as_json, {"folder": str(folder), "url": server.url} | results, _results)
        urls = None if then_exit else (server.address, server.url)
        click.echo(_suggestions(folder, urls), err=as_json)
        if not then_exit:
            logging.getLogger("cueline.daemon.ops").setLevel(logging.INFO)
            server.serve()


def _init(folder: Path) -> None:
    """Run `init` in a subprocess, so that this process, which serves, never imports TensorFlow."""
    files = ["--source", folder / "source.npz", "--probes", folder / "probes.npz"]
    arguments = [sys.executable, "-m", "cueline.daemon.cli", "init", *files, "--", folder]
    if code := subprocess.run(list(map(str, arguments)), stdout=subprocess.DEVNULL).returncode:
        sys.exit(code)


def _results(results: Report) -> str:
    pairs = zip(results["context"]["domains"], results["cue"]["domains"], strict=True)
    guesses, rows = {each["domain"]: each for each in results["estimates"]}, []
    for by_context, by_cue in pairs:
        frozen, live = (estimated(guesses[by_context["domain"]][m], "") for m in ("frozen", "live"))
        before, after = map(percent, (by_context["frozen"], by_context["accuracy"]))
        angle = f"{place(by_context['domain'])}°"
        rows.append((angle, before, frozen, after, live, percent(by_cue["accuracy"])))
    header = ("angle", "frozen", "estimate", "adapted", "estimate", "adapted, angle not given")
    last = f"At {rows[-1][0]}: frozen {rows[-1][1]} %, adapted {rows[-1][3]} %."
    title = "Accuracy (%) on held-out digits, and what cueline estimated without their labels"
    return f"\n{title}\n{table(header, rows)}\n\n{last}"


def _suggestions(folder: Path, urls: tuple[str, str] | None) -> str:
    # Under `uv run`, another terminal has no `cueline` on its path.
    program = "uv run cueline" if "UV" in os.environ else "cueline"
    commands = [f"cd {shlex.quote(str(folder.absolute()))}"]
    commands += [f"{program} {rest}" for rest in ("status", "history", "metrics", "rollback 10")]
    if urls is None:
        return "\n  ".join(["\nTry:", *commands])
    heading = f"\nThe dashboard is at {urls[0]}/. Ctrl-C stops. In another terminal, try:"
    return "\n  ".join([heading, *commands, f"curl -d @request.json {urls[1]}/infer"])


COMMANDS = (demo,)
