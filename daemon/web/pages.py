"""Each page of the dashboard, from its query to its HTML."""

from collections.abc import Callable, Mapping

from sqlalchemy.exc import DBAPIError

from cueline.daemon.ops.formatting import AXIS
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import queries
from cueline.daemon.ops.reports.diff import diff
from cueline.daemon.ops.reports.filters import Selection
from cueline.daemon.ops.reports.metrics import ROUTINGS
from cueline.daemon.serve.site import Page, PageRequest
from cueline.daemon.web import changes, labelling, sections
from cueline.daemon.web.fields import choice, integer
from cueline.daemon.web.render import render
from cueline.store.database import explain
from cueline.store.errors import CuelineError, NotFoundError

_ROWS = 50
Fields = Mapping[str, str]


def answer(project: Project, request: PageRequest) -> Page:
    try:
        AXIS.set(project.axis)
        if request.path in _OTHERS:
            return _OTHERS[request.path](project, request)
        return Page(_PAGES[request.path](project, request.fields))
    except CuelineError as error:
        status, message = 404 if isinstance(error, NotFoundError) else 400, str(error)
    except DBAPIError as error:
        status, message = 503, explain(error)
    return Page(render(project, "error", message=message), status)


def _now(project: Project, fields: Fields) -> str:
    done = project.store.events.get(integer(fields, "done", 0))
    return render(project, "now", now=sections.now(project, queries.metrics(project)), done=done)


def _history(project: Project, fields: Fields) -> str:
    metrics, routing = queries.metrics(project), choice(fields, "routing", ROUTINGS)
    selection = Selection(fields.get("domain"), fields.get("verdict"), at=fields.get("at"))
    rows = queries.selected(project, metrics["versions"], selection)[::-1]
    skip = max(integer(fields, "skip", 0), 0)
    kept = {name: fields[name] for name in ("domain", "verdict", "at") if name in fields}
    return render(
        project,
        "history",
        history=sections.history(project, metrics, [routing]),
        routing=routing,
        rows=rows[skip : skip + _ROWS],
        filters=kept,
        newer=max(skip - _ROWS, 0) if skip else None,
        older=skip + _ROWS if skip + _ROWS < len(rows) else None,
    )


def _version(project: Project, fields: Fields) -> str:
    version = queries.show(project, integer(fields, "n", project.version(None)))
    bridge = sections.bridge(project, version)
    return render(project, "version", v=version, live=project.version(None), bridge=bridge)


def _compare(project: Project, fields: Fields) -> str:
    b = integer(fields, "b", project.version(None))
    a = integer(fields, "a", project.store.versions.get(b).parent or b)
    sides = [project.store.versions.get(version) for version in (a, b)]
    return render(project, "compare", diff=diff(project, a, b), sides=sides)


def _map(project: Project, fields: Fields) -> str:
    version = integer(fields, "n", project.version(None))
    return render(project, "map", map=sections.domain_map(project, version), version=version)


_PAGES: dict[str, Callable[[Project, Fields], str]] = {
    "/": _now,
    "/history": _history,
    "/version": _version,
    "/compare": _compare,
    "/map": _map,
}
_OTHERS: dict[str, Callable[[Project, PageRequest], Page]] = {
    "/change": changes.answer,
    "/labelling": labelling.answer,
    "/original": labelling.original,
}
