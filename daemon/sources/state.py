"""Recording a source's state as it changes, with one event at each end of an outage."""

from cueline.daemon.stream.source_status import WORKING
from cueline.daemon.text import printable
from cueline.store.records import SourceState
from cueline.store.store import Store


class StateReporter:
    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._reported: tuple[SourceState, str | None, bool] | None = None
        self._announced: set[str] = set()

    def report(self, state: SourceState, problem: str | None, is_overdue: bool) -> None:
        """Only an overdue source is sent to the webhook, so a broker's restart wakes nobody."""
        if (state, problem, is_overdue) == self._reported:
            return
        kind = "source_down" if is_overdue else "source_failed"
        with self._store.transaction():
            self._store.sources.set_state(self._name, state, problem)
            if problem and kind not in self._announced:
                verb = "is down" if is_overdue else "failed, and is retried"
                self._store.events.add(kind, printable(f"{self._name} {verb}. {problem}"))
                self._announced.add(kind)
            elif state in WORKING and self._announced:
                self._store.events.add("source_back", printable(f"{self._name} works again."))
                self._announced.clear()
        self._reported = state, problem, is_overdue
