"""Commands that overrule the daemon."""

from dataclasses import asdict

import click

from cueline.daemon.cli import views
from cueline.daemon.cli.shared import command, emit, open_project, progress_bar
from cueline.daemon.ops.formatting import place, places, table
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import queries
from cueline.daemon.ops.versions import held as holds
from cueline.daemon.ops.versions import rollback as moves
from cueline.daemon.ops.versions.confirmation import Confirmation
from cueline.daemon.text import printable_lines

reason_option = click.option("--reason", default="", help="Why; recorded with who and when.")
all_option = click.option(
    "-y", "--yes", "every", is_flag=True, help="Without HOLD, take all holds without asking."
)
holds_argument = click.argument("ids", metavar="[HOLD]...", type=int, nargs=-1)


@command('rollback 12 --reason "lens was dirty"')
@click.argument("version", type=int, required=False)
@click.option("--domain", metavar="D", help="Take back only this domain's model.")
@reason_option
def rollback(version: int | None, domain: str | None, reason: str, as_json: bool) -> None:
    """Go back to VERSION, or to what was live before.

    The samples behind the abandoned versions, and the backlog, are held until you release them.
    """
    project = open_project()
    if domain is None:
        move = moves.rollback(project, version, reason)
    else:
        with progress_bar() as progress:
            move = moves.rollback_domain(project, version, domain, reason, progress)
    emit(as_json, asdict(move), _moved)


@command("promote 13")
@click.argument("version", type=int)
@reason_option
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even if domains would go back.")
def promote(version: int, reason: str, yes: bool, as_json: bool) -> None:
    """Make VERSION live, even if the gate refused it."""
    project = open_project()
    outlook = moves.outlook(project, version, "promote")
    if project.store.versions.get(version).parent != outlook.live:
        warning = f"Version {version}'s parent is not live. Domains that would go back"
        click.echo(f"{warning}: {places(outlook.going_back)}.", err=True)
        if not yes:
            click.confirm("Promote it (--yes skips this question)?", abort=True, err=True)
    confirmation = None if yes else Confirmation(outlook.last_event, outlook.going_back)
    move = moves.promote(project, version, reason, confirmation=confirmation)
    emit(as_json, asdict(move), _moved)


@command("pause")
@reason_option
def pause(reason: str, as_json: bool) -> None:
    """Stop adapting. Files are still taken in, and requests answered."""
    holds.set_paused(open_project(), True, reason)
    emit(as_json, {"paused": True}, lambda _: "Paused. `cueline resume` carries on.")


@command("resume")
@reason_option
def resume(reason: str, as_json: bool) -> None:
    """Carry on adapting after a pause."""
    holds.set_paused(open_project(), False, reason)
    emit(as_json, {"paused": False}, lambda _: "Resumed.")


@click.group(epilog="Example: cueline held list")
def held() -> None:
    """Show and decide on samples that were set aside."""


@command("held list", group=held, name="list")
def list_held(as_json: bool) -> None:
    """List the holds and their reasons."""
    emit(as_json, queries.held(open_project()), views.held)


@command("held release 3 4", group=held)
@holds_argument
@all_option
def release(ids: tuple[int, ...], every: bool, as_json: bool) -> None:
    """Return the given holds to the backlog. The gate still checks what they teach."""
    project = open_project()
    count = holds.release(project, ids or _all_holds(project, "Release", every))
    emit(as_json, {"released": count}, lambda _: f"Released {count:,} samples.")


@command("held discard 3", group=held)
@holds_argument
@all_option
def discard(ids: tuple[int, ...], every: bool, as_json: bool) -> None:
    """Never learn from the given holds."""
    project = open_project()
    count = holds.discard(project, ids or _all_holds(project, "Discard", every))
    emit(as_json, {"discarded": count}, lambda _: f"Discarded {count:,} samples.")


def _all_holds(project: Project, verb: str, confirmed: bool) -> list[int]:
    """Only the holds that were shown, since the daemon may add others meanwhile."""
    if (found := queries.held(project)) and not confirmed:
        click.echo(printable_lines(table((), views.held_summary(found))), err=True)
        if verb == "Release" and any(hold["bridgeable"] for hold in found):
            click.echo("Once released, samples can no longer be bridged.", err=True)
        click.confirm(f"{verb} them all (--yes skips this question)?", abort=True, err=True)
    return [hold["id"] for hold in found]


def _moved(move: queries.Report) -> str:
    lines = [f"Version {move['live']} is live, in place of {move['previous']}."]
    if move["domain"] is not None:
        lines.append(f"Domain {place(move['domain'])} went back.")
    if move["held"]:
        lines.append(f"{move['held']:,} samples are held; see `cueline held list`.")
    if offspring := move["grown_from_abandoned"]:
        lines.append(
            f"These domains grew from the abandoned model and keep it: {places(offspring)}."
        )
    return "\n".join(lines)


COMMANDS = (rollback, promote, pause, resume, held)
