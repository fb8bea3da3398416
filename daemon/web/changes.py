"""The changes that an operator can make: for each, a form that asks, and what posting it does."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cueline.daemon.ops.domains import named_domain
from cueline.daemon.ops.formatting import place, with_reason
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import queries
from cueline.daemon.ops.reports.hold_causes import by_cause
from cueline.daemon.ops.versions import held, rollback
from cueline.daemon.ops.versions.confirmation import (
    DECISIONS,
    MOVES,
    SWITCHES,
    AlreadyDoneError,
    Confirmation,
)
from cueline.daemon.serve.executors import processes
from cueline.daemon.serve.site import Page, PageRequest
from cueline.daemon.settings import Settings
from cueline.daemon.web.fields import choice, integer, numbers, signature
from cueline.daemon.web.render import render
from cueline.store.errors import ConflictError, CuelineError, NotFoundError

_MAX_CHARACTERS = 500
Fields = Mapping[str, str]
Form = dict[str, Any]
"""What the template shows. Its `hidden` fields come back with the post."""


def answer(project: Project, request: PageRequest) -> Page:
    if not request.posted:
        return Page(_form(project, request))
    reason = request.fields.get("reason", "")[:_MAX_CHARACTERS]
    if not request.has_token:
        return Page(_form(project, request, "That is not the token.", renew=False), 403)
    if not reason.strip():
        return Page(_form(project, request, "Give a reason.", renew=False), 400)
    _, apply, kinds = _CHANGES[_action(request.fields)]
    try:
        with suppress(AlreadyDoneError):
            apply(project, request.fields, reason)
    except ConflictError as conflict:
        try:
            return Page(_form(project, request, str(conflict)), 409)
        except CuelineError as error:  # After the other change, the form no longer applies.
            return Page(render(project, "error", message=f"{conflict} {error}"), 409)
    done = project.store.events.last_of(kinds)
    return Page("", 303, f"./?done={done.id}" if done else "./")


def _form(project: Project, request: PageRequest, problem: str = "", renew: bool = True) -> str:
    """Without `renew`, the form keeps confirming the state that it first showed, because a user who
    only corrects a typing error does not read the page again."""
    seen, action = project.store.events.last_id(), _action(request.fields)
    form = _CHANGES[action][0](project, request.fields)
    hidden = {"seen": seen} | form.pop("hidden", {})
    if not renew:
        hidden = {name: request.fields.get(name, value) for name, value in hidden.items()}
    values = {"action": action, "hidden": hidden, "request": request, "problem": problem}
    return render(project, "change", form=form, **values)


def _action(fields: Fields) -> str:
    return choice(fields, "action", list(_CHANGES))


def _confirmation(project: Project, fields: Fields, shown: list[float] | None) -> Confirmation:
    """A script may post without a form, and then has seen the store as it is now."""
    return Confirmation(integer(fields, "seen", project.store.events.last_id()), shown)


def _ask_move(project: Project, fields: Fields) -> Form:
    outlook = rollback.outlook(project, integer(fields, "version", 0) or None, _action(fields))
    hidden = {"version": outlook.target, "shown": " ".join(map(str, outlook.going_back))}
    return {"outlook": outlook, "hidden": hidden}


def _move(project: Project, fields: Fields, reason: str) -> None:
    promotes = _action(fields) == "promote"
    # As with the commands, only a promotion asks first if there was no form.
    shown = numbers(fields, "shown") if "shown" in fields or promotes else None
    move = rollback.promote if promotes else rollback.rollback
    # The version is always explicit, since the live one may have changed since the form.
    version = integer(fields, "version", 0)
    move(project, version, reason, signature(fields), _confirmation(project, fields, shown))


def _ask_domain(project: Project, fields: Fields) -> Form:
    domain = named_domain(project, fields.get("domain", ""))
    if not (versions := rollback.earlier_models(project, domain)):
        raise NotFoundError(f"No version has another model of domain {place(domain)}.")
    chosen = integer(fields, "version", versions[0].id)
    choices = {version.id: version for version in (*versions, project.store.versions.get(chosen))}
    hidden = {"domain": place(domain)}
    return {"domain": domain, "versions": choices.values(), "chosen": chosen, "hidden": hidden}


def _roll_back_domain(project: Project, fields: Fields, reason: str) -> None:
    """In a process of its own, since it loads Keras."""
    by, confirmation = signature(fields), _confirmation(project, fields, None)
    arguments = (integer(fields, "version", 0), fields.get("domain", ""), reason, by)
    confirmation.require_first(project.store, "rollback", with_reason(f"by {by}", reason))
    try:
        with processes(1) as pool:
            pool.submit(_domain_job, project.folder, project.settings, *arguments).result()
    except CuelineError:  # A double click fails here, because the first one has succeeded.
        confirmation.require_first(project.store, "rollback", with_reason(f"by {by}", reason))
        raise


def _domain_job(
    folder: Path, settings: Settings, version: int, domain: str, reason: str, by: str
) -> None:
    rollback.rollback_domain(Project(folder, settings), version, domain, reason, by=by)


def _ask_switch(project: Project, _fields: Fields) -> Form:
    return {"pause": queries.pause(project)}


def _switch(project: Project, fields: Fields, reason: str) -> None:
    confirmation = _confirmation(project, fields, None)
    held.set_paused(project, _action(fields) == "pause", reason, signature(fields), confirmation)


def _ask_holds(project: Project, fields: Fields) -> Form:
    """`hold` stands for all holds of the same cause."""
    wanted = integer(fields, "hold", 0)
    for cause in by_cause(queries.held(project)):
        if wanted in (ids := [hold["id"] for hold in cause["holds"]]):
            return {"cause": cause, "hidden": {"hold": wanted, "holds": " ".join(map(str, ids))}}
    raise NotFoundError(f"Hold {wanted} is no longer there.")


def _decide(project: Project, fields: Fields, reason: str) -> None:
    releases, store = _action(fields) == "release", project.store
    kind, decide = ("released", held.release) if releases else ("discarded", held.discard)
    with store.transaction():
        ending = with_reason("held samples", reason)
        _confirmation(project, fields, None).require_first(store, kind, ending)
        shown = numbers(fields, "holds" if "holds" in fields else "hold")
        if not (ids := [hold.id for hold in store.holds.all() if hold.id in shown]):
            raise ConflictError("Those samples are no longer held.")
        decide(project, ids, signature(fields), reason)


_CHANGES: dict[
    str,
    tuple[
        Callable[[Project, Fields], Form], Callable[[Project, Fields, str], None], tuple[str, ...]
    ],
] = {
    "rollback": (_ask_move, _move, MOVES),
    "promote": (_ask_move, _move, MOVES),
    "rollback-domain": (_ask_domain, _roll_back_domain, MOVES),
    "pause": (_ask_switch, _switch, SWITCHES),
    "resume": (_ask_switch, _switch, SWITCHES),
    "release": (_ask_holds, _decide, DECISIONS),
    "discard": (_ask_holds, _decide, DECISIONS),
}
"""By action: its form, what it does, and the kinds of event that record it."""
