"""Commands that look after the store."""

import sys
from pathlib import Path

import click

from cueline.daemon.cli.shared import FOLDER, command, config_file, emit, open_project, progress_bar
from cueline.daemon.ops.formatting import places
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.queries import Report
from cueline.daemon.text import amount, printable
from cueline.store.roots import mismatch

damage_option = click.option("--despite-damage", is_flag=True, help="Go on without lost blobs.")


@command("verify")
def verify(as_json: bool) -> None:
    """Check every row against its blobs. The exit code is 0 only if the store is sound."""
    from cueline.daemon.ops.storage.verify import verify

    project = Project.open(config_file(), check_settings=False)
    with progress_bar() as progress:
        report = verify(project.store, progress)
    emit(as_json, report, _verified)
    if not report["sound"]:
        sys.exit(1)


@command("gc --keep-versions 100 --dry-run")
@click.option(
    "--keep-versions", type=click.IntRange(0), metavar="N", help="Thin all but the last N."
)
@click.option("--keep-days", type=click.FloatRange(0), help="Thin versions that are older.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def gc(dry_run: bool, as_json: bool, **rules: float | None) -> None:
    """Free space as the retention settings say. Rows and metrics always stay.

    It never takes what the live version, its parent, the one that a bare rollback leads to,
    version 1 or a pinned one needs.
    """
    from cueline.daemon.ops.storage.gc import collect

    project = open_project()
    given = {name: value for name, value in rules.items() if value is not None}
    policy = project.settings.retention.model_copy(update=given)
    emit(as_json, collect(project, policy, dry_run), _collected)


@command("pin 12")
@click.argument("version", type=int)
@click.option("--remove", is_flag=True, help="Take the pin away.")
def pin(version: int, remove: bool, as_json: bool) -> None:
    """Keep VERSION's weights from gc."""
    from cueline.daemon.ops.storage.gc import set_pinned

    set_pinned(open_project(), version, not remove)
    done = f"Version {version} is {'no longer ' * remove}pinned."
    emit(as_json, {"version": version, "pinned": not remove}, lambda _: done)


@command("backup /mnt/backups/plant")
@click.argument("folder", metavar="DIR", type=FOLDER)
@damage_option
def backup(folder: Path, despite_damage: bool, as_json: bool) -> None:
    """Copy the store to DIR, or bring the backup there up to date. The daemon may keep running."""
    from cueline.daemon.ops.storage.backup import backup

    with progress_bar() as progress:
        report = backup(open_project(), folder, despite_damage, progress)
    emit(as_json, report, "Backed up {versions:,} versions to {folder}.".format_map)


@command("restore /mnt/backups/plant plant")
@click.argument("folder", metavar="BACKUP", type=FOLDER)
@click.argument("target", metavar="[DIR]", type=FOLDER, required=False)
@click.option("--replace", is_flag=True, help="Set an existing SQLite database aside.")
@click.option("--blobs-only", is_flag=True, help="Only mend missing and damaged blobs.")
@click.option("--claim", is_flag=True, help="Take over the blobs and inbox of a lost database.")
@damage_option
def restore(
    folder: Path,
    target: Path | None,
    replace: bool,
    blobs_only: bool,
    claim: bool,
    despite_damage: bool,
    as_json: bool,
) -> None:
    """Bring BACKUP back, as the project in DIR or in the current folder."""
    from cueline.daemon.ops.storage.restore import mend, restore

    file = target / "config.yaml" if target else config_file()
    with progress_bar() as progress:
        if blobs_only:
            report = mend(Project.open(file, check_settings=False), folder, progress)
        else:
            report = restore(file, folder, replace, claim, despite_damage, progress)
    emit(as_json, report, _mended if blobs_only else _restored)
    if report.get("lost"):
        sys.exit(1)


@click.group(epilog="Example: cueline db upgrade")
def db() -> None:
    """Look after the database."""


@command("db upgrade", group=db)
def upgrade(as_json: bool) -> None:
    """Bring the store to this release's format. Stop the daemon first."""
    from cueline.daemon.ops.storage.upgrade import upgrade

    report = upgrade(Project.unchecked(config_file()).store)
    changed = report["from"] != report["to"]
    done = "Upgraded from format {from} to {to}." if changed else "Up to date."
    emit(as_json, report, done.format_map)


@command("db claim", group=db)
@click.option(
    "-y", "--yes", is_flag=True, help="Do not ask, even if the database and the blobs differ."
)
def claim(yes: bool, as_json: bool) -> None:
    """Make this project the one that owns its database, blobs and inbox.

    Use it after moving a project to another disk or machine. The original can then no longer write
    to them, so never use it in a copy that is only for trying something out.
    """
    project = Project.open(config_file(), check_settings=False)
    if any(counts := mismatch(project.store)) and not yes:
        question = (
            "This may be an outdated copy: {:,} blobs that the database needs are missing, and it "
            "does not know {:,} others, which gc would delete. Claim all the same?"
        )
        click.confirm(question.format(*counts), abort=True, err=True)
    project.claim()
    emit(as_json, {"claimed": True}, lambda _: "This project now owns its store and inbox.")


def _verified(report: Report) -> str:
    if report["sound"]:
        return "The store is sound: {versions:,} versions, {blobs:,} blobs.".format_map(report)
    lines = []
    for problem in report["problems"]:
        users = f" Versions: {places(problem['versions'])}." if "versions" in problem else ""
        users += f" Samples: {problem['samples']:,}." if "samples" in problem else ""
        lines.append(printable(problem["problem"] + users))
    return "\n".join(lines)


def _collected(report: Report) -> str:
    lines = [
        f"{'Would free' if report['dry_run'] else 'Freed'} {amount(report['freed_bytes'])}, "
        f"leaving {amount(report['size_bytes'])}.",
        f"Versions thinned: {places(report['thinned'])}.",
        f"Chunks of consumed samples expired: {report['expired_chunks']:,}.",
    ]
    return "\n".join(lines + ["That is still over retention.budget_gib."] * report["over_budget"])


def _restored(report: Report) -> str:
    aside = f" The old database is in {report['replaced']}." if report["replaced"] else ""
    return f"Restored {report['versions']:,} versions; version {report['live']} is live.{aside}"


def _mended(report: Report) -> str:
    if report["lost"]:
        return f"{len(report['lost']):,} damaged blobs are not in the backup. See `cueline verify`."
    return "Every blob is whole."


COMMANDS = (verify, gc, pin, backup, restore, db)
