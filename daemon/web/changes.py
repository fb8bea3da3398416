"""Rollback, promote, pause and resume: a confirmation form, and the action that it posts."""

from contextlib import suppress

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.versions import held, rollback
from cueline.daemon.ops.versions.confirmation import SWITCHES, AlreadyDoneError, Confirmation
from cueline.daemon.serve.site import Page, PageRequest
from cueline.daemon.web.fields import choice, integer, numbers
from cueline.daemon.web.render import render
from cueline.store.errors import ConflictError, CuelineError

_ACTIONS = ("rollback", "promote", "pause", "resume")
_MAX_CHARACTERS = 500


def answer(project: Project, request: PageRequest) -> Page:
    action = choice(request.fields, "action", _ACTIONS)
    if not request.posted:
        return Page(_form(project, request, action))
    reason, name = (request.fields.get(key, "")[:_MAX_CHARACTERS] for key in ("reason", "by"))
    if not request.has_token:
        return Page(_form(project, request, action, "That is not the token.", renew=False), 403)
    if not reason.strip():
        return Page(_form(project, request, action, "Give a reason.", renew=False), 400)
    try:
        by = f"{name.strip() or 'someone'} on the dashboard"
        with suppress(AlreadyDoneError):
            _apply(project, request, action, reason, by)
    except ConflictError as conflict:
        try:
            return Page(_form(project, request, action, str(conflict)), 409)
        except CuelineError as error:  # After the other change, the form no longer applies.
            return Page(render(project, "error", message=f"{conflict} {error}"), 409)
    return Page("", 303, "./")


def _form(
    project: Project, request: PageRequest, action: str, problem: str = "", renew: bool = True
) -> str:
    """Without `renew`, the form keeps confirming the state that it first showed, because a user who
    only corrects a typing error does not read the page again."""
    events, outlook, pause = project.store.events, None, None
    hidden: dict[str, object]
    if action in ("rollback", "promote"):
        outlook = rollback.outlook(project, integer(request.fields, "version", 0) or None, action)
        shown = " ".join(map(str, outlook.going_back))
        hidden = {"version": outlook.target, "seen": outlook.last_event, "shown": shown}
    else:
        hidden = {"seen": events.last_id()}
        if (switch := events.last_of(SWITCHES)) and switch.kind == "paused":
            pause = switch.message
    if not renew:
        hidden = {name: request.fields.get(name, value) for name, value in hidden.items()}
    return render(
        project,
        "change",
        action=action,
        outlook=outlook,
        pause=pause,
        hidden=hidden,
        request=request,
        problem=problem,
    )


def _apply(project: Project, request: PageRequest, action: str, reason: str, by: str) -> None:
    fields = request.fields
    # A script may post without a form. As with the commands, only a promotion then asks first.
    shown = numbers(fields, "shown") if "shown" in fields or action == "promote" else None
    confirmation = Confirmation(integer(fields, "seen", project.store.events.last_id()), shown)
    if action in ("pause", "resume"):
        held.set_paused(project, action == "pause", reason, by, confirmation)
    else:
        move = rollback.rollback if action == "rollback" else rollback.promote
        # The version is always explicit, since the live one may have changed since the form.
        move(project, integer(fields, "version", 0), reason, by, confirmation)
