"""At-least-once delivery of holds, refusals, failures and rollbacks to a webhook."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import orjson

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.queries import event_report
from cueline.daemon.ops.webhook.body import body_for
from cueline.store.records import Event

_TOPICS = {
    "held": "hold",
    "refused": "refusal",
    "rollback": "rollback",
    **dict.fromkeys(("failed", "damaged", "low_disk", "outage", "rejected"), "failure"),
}
_CURSOR = "notified"
"""Names the id of the last event sent. It is kept with the blobs, which all machines share."""
_STALE_SECONDS = 86_400
_MAX_BACKOFF_SECONDS = 300


class Webhook:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._settings = project.settings.webhook
        self._events, self._backend = project.store.events, project.store.blobs.backend
        self._failures, self._not_before, self._sent = 0, 0.0, 0
        if self._settings.url:
            project.store.ownership.check()
            self._sent = self._events.last_id()
            with suppress(FileNotFoundError, ValueError):  # A restore can remove events.
                self._sent = min(int(self._backend.read(_CURSOR)), self._sent)
            self._save_cursor(self._sent)

    def deliver(self) -> None:
        """Send new events in order, with exponential backoff after a failure."""
        if not (url := self._settings.url) or time.monotonic() < self._not_before:
            return
        for event in self._events.latest(after=self._sent):
            topic = _TOPICS.get(event.kind)
            if topic in self._settings.topics and event.at > time.time() - _STALE_SECONDS:
                if failure := self._post(url, event, topic):
                    self._back_off(failure)
                    return
                self._save_cursor(event.id)
            self._sent, self._failures = event.id, 0

    def _post(self, url: str, event: Event, topic: str) -> str | None:
        from cueline.daemon.ops.webhook.post import post  # Else every command would import urllib.

        name = self._project.settings.name
        report = event_report(event) | {"model": name, "topic": topic}
        return post(url, orjson.dumps(body_for(url, report, f"cueline {name}: {event.message}")))

    def _back_off(self, failure: str) -> None:
        self._not_before = time.monotonic() + min(2**self._failures, _MAX_BACKOFF_SECONDS)
        self._failures += 1
        if self._failures == 1:
            self._events.add_once("webhook", f"The webhook failed ({failure}), and is retried.")

    def _save_cursor(self, event: int) -> None:
        with suppress(OSError):  # The alert about a full disk must still be sent.
            self._backend.write(_CURSOR, b"%d" % event)


@contextmanager
def announced(project: Project) -> Iterator[None]:
    """Deliver the events raised in this block, unless a running trainer will deliver them."""
    unattended = project.settings.webhook.url and project.store.control.trainer() is None
    webhook = Webhook(project) if unattended else None
    try:
        yield
    finally:
        if webhook:
            webhook.deliver()
