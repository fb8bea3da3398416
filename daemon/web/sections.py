"""What each part of a page shows. The dashboard and the report share them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import health, queries, sample_previews, tsne
from cueline.daemon.ops.reports.queries import Report
from cueline.daemon.web import charts, figures, pictures
from cueline.store.errors import DamagedError, NotFoundError

_MAX_HOLDS, _THUMBNAILS, _EVENTS = 8, 8, 8
_ROUTINE = ("ingested", "steady", "skipped", "increment", "held")


def now(project: Project, metrics: Report) -> dict[str, Any]:
    status = queries.status(project)
    holds = sorted(status["held"], key=lambda hold: -hold["id"])[:_MAX_HOLDS]
    return {
        "status": status,
        "findings": health.findings(status, metrics),
        "frontier": figures.frontier(project),
        "holds": [hold | {"pictures": _pictures(project, hold["id"])} for hold in holds],
        "events": _news(project),
    }


def history(project: Project, metrics: Report, routings: Sequence[str]) -> dict[str, Any]:
    line = health.ancestry(metrics["versions"], metrics["live"])
    probed = set(metrics["probed_domains"])
    adapted = {version["domain"] for version in line} - {None}
    return {
        "metrics": metrics,
        "lineage": figures.lineage(metrics["versions"], line, queries.moves(project)),
        "scores": {by: charts.scores(metrics["probed_domains"], line, by) for by in routings},
        "heat": charts.heat(metrics, routings[0]),
        "readings": charts.readings(metrics["versions"], project.settings.gate),
        "unprobed": not probed or len(adapted & probed) < len(adapted) / 2,
        "radar": figures.radar(metrics["efficiencies"]),
    }


def domain_map(project: Project, version: int) -> list[Report]:
    return figures.scatter(tsne.domain_map(project, version)["groups"])


def bridge(project: Project, version: Report) -> dict[str, Any] | None:
    """The samples before and after translation, if the version is a bridge and still has them."""
    with suppress(NotFoundError, DamagedError):
        if sides := sample_previews.of_bridge(project.store, version["version"]):
            rows = {name: pictures.of(x, _THUMBNAILS) for name, x in sides.items()}
            groups = tsne.mapped(sides)
            return {"version": version, "rows": rows, "map": figures.scatter(groups)}
    return None


def _pictures(project: Project, hold: int) -> list[str]:
    samples = sample_previews.of_hold(project.store, hold, _THUMBNAILS)
    return pictures.of(samples.x, _THUMBNAILS) if samples else []


def _news(project: Project) -> list[Report]:
    """Newest first. A busy daemon's routine must not push a rollback off the page."""
    latest = queries.events(project, _EVENTS // 2)
    rare = queries.events(project, _EVENTS // 2, but=_ROUTINE)
    return sorted({e["id"]: e for e in latest + rare}.values(), key=lambda event: -event["id"])
