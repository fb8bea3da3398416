"""Rollback, promote, pause and resume: a page that says what will happen, and then the deed."""

from dataclasses import asdict, replace

from cueline.daemon.ops import held, rollback
from cueline.daemon.ops.project import Project
from cueline.daemon.serve.site import Page, Visit
from cueline.daemon.text import printable
from cueline.daemon.web.fields import choice, whole
from cueline.daemon.web.render import render
from cueline.store.errors import ConflictError

_ACTIONS = ("rollback", "promote", "pause", "resume")
_MOST_CHARACTERS = 500


def answer(project: Project, visit: Visit) -> Page:
    action = choice(visit.fields, "action", _ACTIONS)
    if not visit.posted:
        return _confirmation(project, visit, action)
    reason, name = (
        printable(visit.fields.get(key, "").strip())[:_MOST_CHARACTERS] for key in ("reason", "by")
    )
    if not visit.has_token:
        return replace(_confirmation(project, visit, action, "That is not the token."), status=403)
    if not reason:
        return replace(_confirmation(project, visit, action, "Give a reason."), status=400)
    try:
        _do(project, visit, action, reason, f"{name or 'someone'} on the dashboard")
    except ConflictError as error:
        return replace(_confirmation(project, visit, action, str(error)), status=409)
    return Page("", 303, "./")


def _confirmation(project: Project, visit: Visit, action: str, problem: str = "") -> Page:
    outlook = None
    if action in ("rollback", "promote"):
        target = whole(visit.fields, "version", 0) or None
        outlook = asdict(rollback.outlook(project, target, action))
    html = render(project, "change", action=action, outlook=outlook, visit=visit, problem=problem)
    return Page(html)


def _do(project: Project, visit: Visit, action: str, reason: str, by: str) -> None:
    def confirm(domains: list[float]) -> None:
        if not set(map(project.axis.name, domains)) <= set(visit.fields.get("shown", "").split()):
            raise ConflictError("More domains would now go back than you were shown.")

    # Never "the one before": the daemon may have moved on since the page was made.
    target = whole(visit.fields, "version", 0)
    if "seen" in visit.fields:
        project.store.versions.require_only_increments(whole(visit.fields, "seen", 0))
    if action == "rollback":
        rollback.rollback(project, target, reason, by)
    elif action == "promote":
        rollback.promote(project, target, confirm, reason, by)
    else:
        held.set_paused(project, action == "pause", reason, by)
