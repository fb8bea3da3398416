"""The dashboard's charts as one file, to keep or to send."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cueline.daemon.ops import outputs
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import queries
from cueline.daemon.ops.reports.metrics import ROUTINGS
from cueline.daemon.web import sections
from cueline.daemon.web.render import render
from cueline.store.errors import CuelineError
from cueline.store.records import BRIDGES

_MAX_ROWS, _MAX_BRIDGES = 200, 3


def write_report(project: Project, output: Path) -> dict[str, Any]:
    if output.suffix.lower() not in (".html", ".htm"):
        raise CuelineError(f"A report is a web page, so {output.name} must end in .html.")
    outputs.check_output(output, lambda path: " · cueline " in outputs.head(path))
    metrics = queries.metrics(project)
    bridges = [v for v in metrics["versions"] if v["method"] in BRIDGES][-_MAX_BRIDGES:]
    page = render(
        project,
        "report",
        static=True,
        made=datetime.now(UTC).isoformat(),
        now=sections.now(project, metrics),
        history=sections.history(project, metrics, ROUTINGS),
        rows=metrics["versions"][::-1][:_MAX_ROWS],
        map=sections.domain_map(project, metrics["live"]),
        bridges=[shown for version in bridges if (shown := sections.bridge(project, version))],
    )
    with outputs.writing(output) as path:
        path.write_text(page, encoding="utf-8", errors="replace")
    return {"output": str(output), "live": metrics["live"], "versions": len(metrics["versions"])}
