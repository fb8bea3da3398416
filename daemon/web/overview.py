"""The page that shows all of a daemon's projects, the worst first."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy.exc import DBAPIError

from cueline.daemon.ops.formatting import AXIS
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import health, queries
from cueline.daemon.ops.reports.health import VERDICTS, Finding
from cueline.daemon.web.render import render_page
from cueline.store.database import explain
from cueline.store.errors import CuelineError

_LEVELS = list(VERDICTS)


def overview(projects: Iterable[Project], faults: Mapping[str, str]) -> str:
    """`faults` says why some projects are not served."""
    rows = sorted((_row(project, faults) for project in projects), key=_rank)
    levels = Counter(row["level"] for row in rows)
    return render_page("overview", name="all projects", rows=rows, levels=levels)


def _row(project: Project, faults: Mapping[str, str]) -> dict[str, Any]:
    name, status = project.settings.name, None
    if name in faults:
        findings = [Finding("trouble", f"Not served. {faults[name]} Then restart the daemon.")]
    else:
        try:
            with AXIS.set(project.axis):
                status = queries.status(project)
                findings = health.findings(status, queries.metrics(project))
        except (CuelineError, DBAPIError, OSError) as error:
            status, findings = None, [Finding("trouble", explain(error))]
        project.store.db.engine.dispose()
    return {
        "name": name,
        "level": health.worst_level(findings),
        "findings": sorted(findings, key=lambda each: _LEVELS.index(each.level)),
        "status": status,
        "estimate": status and (health.current_estimate(status) or {}).get("live"),
    }


def _rank(row: dict[str, Any]) -> tuple[int, float, str]:
    return _LEVELS.index(row["level"]), (row["estimate"] or {"value": 0})["value"], row["name"]
