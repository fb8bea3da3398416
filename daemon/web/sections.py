"""What each part of a page shows. The dashboard and the report share them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import health, queries, sample_previews, tsne
from cueline.daemon.ops.reports.hold_causes import by_cause
from cueline.daemon.ops.reports.queries import Report
from cueline.daemon.stream.plan import answering
from cueline.daemon.stream.recent import replayed_ids
from cueline.daemon.web import charts, detections, figures, pictures
from cueline.store.errors import DamagedError, NotFoundError

_THUMBNAILS, _ORDINARY, _TRANSLATED, _EVENTS = 6, 2, 8, 8
_MAX_CAUSES, _MAX_ESTIMATES, _MAX_MOVES = 20, 24, 20
_ROUTINE = ("ingested", "steady", "skipped", "increment", "held")


def now(project: Project, metrics: Report) -> dict[str, Any]:
    status = queries.status(project)
    causes = by_cause(status["held"])[:_MAX_CAUSES]
    return {
        "status": status,
        "findings": health.findings(status, metrics),
        "current": health.current_estimate(status),
        "estimates": _nearest(project, metrics["estimates"], status["current_domain"]),
        "detections": detections.latest(project),
        "frontier": figures.frontier(project),
        "causes": [cause | _pictures(project, cause["holds"][-1]) for cause in causes],
        "events": _news(project),
    }


def history(project: Project, metrics: Report, routings: Sequence[str]) -> dict[str, Any]:
    line = health.ancestry(metrics["versions"], metrics["live"])
    probed = set(metrics["probed_domains"])
    adapted = {version["domain"] for version in line} - {None}
    moves = queries.moves(project)
    return {
        "metrics": metrics,
        "lineage": charts.lineage(metrics["versions"], line, moves),
        "moves": [move for move in moves[::-1] if move["action"] != "increment"][:_MAX_MOVES],
        "scores": {by: charts.scores(metrics["probed_domains"], line, by) for by in routings},
        "heat": charts.heat(metrics, routings[0]),
        "readings": charts.readings(metrics["versions"], project.settings.gate),
        "unprobed": not probed or len(adapted & probed) < len(adapted) / 2,
        "radar": figures.radar(metrics["efficiencies"]),
    }


def domain_map(project: Project, version: int) -> Report | None:
    return figures.scatter(tsne.domain_map(project, version)["groups"])


def bridge(project: Project, version: Report) -> dict[str, Any] | None:
    """The samples before and after translation, if the version is a bridge and still has them."""
    with suppress(NotFoundError, DamagedError):
        if sides := sample_previews.of_bridge(project.store, version["version"]):
            rows = {name: pictures.of(x, _TRANSLATED) for name, x in sides.items()}
            groups = tsne.mapped(sides)
            return {"version": version, "rows": rows, "map": figures.scatter(groups)}
    return None


def _nearest(project: Project, estimates: list[Report], current: float | None) -> list[Report]:
    """Those of the domains nearest to the stream's, in the order of the context."""
    by_distance = sorted(
        estimates, key=lambda e: abs(project.axis.offset(e["domain"], current or 0))
    )
    return sorted(by_distance[:_MAX_ESTIMATES], key=lambda each: each["domain"])


def _pictures(project: Project, hold: Report) -> dict[str, list[str]]:
    """A cause's first samples, and ordinary ones of the model that answers there."""
    store = project.store
    if not (held := sample_previews.of_hold(store, hold["id"], _THUMBNAILS)):
        return {"pictures": [], "ordinary": []}
    with suppress(DamagedError):
        (domain,) = answering(store.versions.manifest(project.version(None)), [hold["domain"]])
        ids = replayed_ids(store, domain.memory)[-_ORDINARY:]
        both = held.x if not len(ids) else np.concatenate([held.x, store.ledger.load(ids).x])
        drawn = pictures.of(both, len(both))  # Together, so that bars have one scale.
        return {"pictures": drawn[: len(held)], "ordinary": drawn[len(held) :]}
    return {"pictures": pictures.of(held.x, _THUMBNAILS), "ordinary": []}


def _news(project: Project) -> list[Report]:
    """Newest first. A busy daemon's routine must not push a rollback off the page."""
    latest = queries.events(project, _EVENTS // 2)
    rare = queries.events(project, _EVENTS // 2, but=_ROUTINE)
    return sorted({e["id"]: e for e in latest + rare}.values(), key=lambda event: -event["id"])
