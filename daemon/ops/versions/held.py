"""The operator's say over what is learnt: held samples, and the pause switch."""

from collections.abc import Collection

from cueline.daemon.ops.formatting import with_reason
from cueline.daemon.ops.project import Project, operator
from cueline.daemon.ops.versions.confirmation import SWITCHES, Confirmation
from cueline.store.errors import NotFoundError
from cueline.store.records import Hold, HoldKind
from cueline.store.store import Store


def release(project: Project, ids: Collection[int], by: str | None = None, reason: str = "") -> int:
    """Return the holds to the backlog. Returns how many samples that was."""
    store = project.store
    with store.transaction():
        # These may never have been screened, so releasing them overrules nothing.
        unscreened = (HoldKind.ROLLBACK, HoldKind.DAMAGED)
        count = sum(
            store.holds.requeue(hold.id, overrule=hold.kind not in unscreened)
            for hold in chosen(project, ids)
        )
        if count:
            store.events.add(
                "released",
                with_reason(f"{by or operator()} released {count:,} held samples", reason),
            )
    return count


def discard(project: Project, ids: Collection[int], by: str | None = None, reason: str = "") -> int:
    """Never learn from the holds. Returns how many samples that was."""
    store = project.store
    with store.transaction():
        if count := sum(store.holds.discard(hold.id) for hold in chosen(project, ids)):
            store.events.add(
                "discarded",
                with_reason(f"{by or operator()} discarded {count:,} held samples", reason),
            )
    return count


def retry(store: Store, *kinds: HoldKind, within: Collection[float] | None = None) -> int:
    """Have some domains' holds, or all, screened by a new model. Returns how many samples."""
    return sum(
        store.holds.requeue(hold.id)
        for hold in store.holds.all()
        if hold.kind in kinds and (within is None or hold.domain in within)
    )


def set_paused(
    project: Project,
    paused: bool,
    reason: str = "",
    by: str | None = None,
    confirmation: Confirmation | None = None,
) -> None:
    store, verb = project.store, "paused" if paused else "resumed"
    message = with_reason(f"{by or operator()} {verb} adaptation", reason)
    with store.transaction():
        if confirmation:
            confirmation.require_first(store, verb, message)
        # A pause on top of another is recorded too, so that whoever resumes hears of it.
        if paused or store.control.get().paused:
            store.control.set_paused(paused)
            store.events.add_once(verb, message, again_after=SWITCHES)


def chosen(project: Project, ids: Collection[int]) -> list[Hold]:
    holds = {hold.id: hold for hold in project.store.holds.all()}
    if missing := sorted(set(ids) - holds.keys()):
        raise NotFoundError(f"There is no hold {missing[0]}. `cueline held list` shows them.")
    return [holds[hold] for hold in set(ids)]
