"""Rollback, promote, pause and resume: a page that says what will happen, and then the deed."""

from contextlib import suppress

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.versions import held, rollback
from cueline.daemon.ops.versions.confirmation import SWITCHES, AlreadyDoneError, Confirmation
from cueline.daemon.serve.site import Page, Visit
from cueline.daemon.web.fields import choice, numbers, whole
from cueline.daemon.web.render import render
from cueline.store.errors import ConflictError, CuelineError

_ACTIONS = ("rollback", "promote", "pause", "resume")
_MAX_CHARACTERS = 500


def answer(project: Project, visit: Visit) -> Page:
    action = choice(visit.fields, "action", _ACTIONS)
    if not visit.posted:
        return Page(_form(project, visit, action))
    reason, name = (visit.fields.get(key, "")[:_MAX_CHARACTERS] for key in ("reason", "by"))
    if not visit.has_token:
        return Page(_form(project, visit, action, "That is not the token.", renew=False), 403)
    if not reason.strip():
        return Page(_form(project, visit, action, "Give a reason.", renew=False), 400)
    try:
        with suppress(AlreadyDoneError):
            _do(project, visit, action, reason, f"{name.strip() or 'someone'} on the dashboard")
    except ConflictError as conflict:
        try:
            return Page(_form(project, visit, action, str(conflict)), 409)
        except CuelineError as error:  # The other change has left nothing to ask.
            return Page(render(project, "error", message=f"{conflict} {error}"), 409)
    return Page("", 303, "./")


def _form(
    project: Project, visit: Visit, action: str, problem: str = "", renew: bool = True
) -> str:
    """Someone who only mends a typing error does not read the page again, so without `renew`
    the form still stands for what it first showed."""
    events, outlook, pause = project.store.events, None, None
    hidden: dict[str, object]
    if action in ("rollback", "promote"):
        outlook = rollback.outlook(project, whole(visit.fields, "version", 0) or None, action)
        shown = " ".join(map(str, outlook.going_back))
        hidden = {"version": outlook.target, "seen": outlook.last_event, "shown": shown}
    else:
        hidden = {"seen": events.last_id()}
        if (switch := events.last_of(SWITCHES)) and switch.kind == "paused":
            pause = switch.message
    if not renew:
        hidden = {name: visit.fields.get(name, value) for name, value in hidden.items()}
    return render(
        project,
        "change",
        action=action,
        outlook=outlook,
        pause=pause,
        hidden=hidden,
        visit=visit,
        problem=problem,
    )


def _do(project: Project, visit: Visit, action: str, reason: str, by: str) -> None:
    fields = visit.fields
    # A script may post without a form. As with the commands, only a promotion then asks first.
    shown = numbers(fields, "shown") if "shown" in fields or action == "promote" else None
    confirmation = Confirmation(whole(fields, "seen", project.store.events.last_id()), shown)
    if action in ("pause", "resume"):
        held.set_paused(project, action == "pause", reason, by, confirmation)
    else:
        move = rollback.rollback if action == "rollback" else rollback.promote
        # Never "the one before": the daemon may have moved on since the page was made.
        move(project, whole(fields, "version", 0), reason, by, confirmation)
