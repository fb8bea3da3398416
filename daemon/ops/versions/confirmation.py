"""Checking that the store is still as an operator saw it when confirming a change."""

from collections.abc import Collection
from dataclasses import dataclass

from cueline.daemon.ops.formatting import places
from cueline.daemon.text import printable
from cueline.store.errors import ConflictError
from cueline.store.store import Store
from cueline.store.text import storable

SWITCHES = ("paused", "resumed")
DECISIONS = ("released", "discarded")
MOVES = ("rollback", "promote", "taught", "bridged")
"""The kinds of event that record a move of the live pointer, other than an increment."""


class AlreadyDoneError(ConflictError):
    """The same request came twice, as from a double click, and the first was carried out."""


@dataclass(frozen=True)
class Confirmation:
    """What the operator was shown. Check it inside the transaction that makes the change."""

    last_event: int
    going_back: Collection[float] | None = None
    """The domains that were said to go back. None allows any."""

    def require_first(
        self, store: Store, kind: str, ending: str, version: int | None = None
    ) -> None:
        """Raise if someone has made a change of the same sort since.

        The arguments describe the event that this change would add, to recognise a repeat of it.
        """
        if not 0 <= self.last_event <= store.events.last_id():
            raise ConflictError("The store is not the one that you were shown.")
        rivals = next(kinds for kinds in (SWITCHES, DECISIONS, MOVES) if kind in kinds)
        if not (since := store.events.of(rivals, after=self.last_event)):
            return
        last = since[-1]
        is_same = last.kind == kind and version in (None, last.version)
        if len(since) == 1 and is_same and last.message.endswith(storable(ending)):
            raise AlreadyDoneError(f"This was already done: {printable(last.message)}")
        raise ConflictError(f"Another change came in between ({printable(last.message)}).")

    def require_shown(self, going_back: Collection[float]) -> None:
        """Increments only matter if they bring in a domain that the operator was not told of."""
        if self.going_back is not None and (more := set(going_back) - set(self.going_back)):
            raise ConflictError(
                f"More domains would now go back than you were shown: {places(sorted(more))}. "
                "Try again, and pause adaptation first if this keeps happening."
            )
