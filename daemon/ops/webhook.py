"""At-least-once delivery of the events that need an operator to a webhook."""

import html
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import orjson

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.queries import Report, event_report
from cueline.daemon.text import printable

_TOPICS = {
    "held": "hold",
    "refused": "refusal",
    "rollback": "rollback",
    **dict.fromkeys(("failed", "damaged", "low_disk", "outage", "rejected", "accuracy"), "failure"),
    "source_down": "failure",
}
_CURSOR = "notified"
"""Names the id of the last event sent. It is kept with the blobs, which all machines share."""
_STALE_SECONDS = 86_400
_MAX_BACKOFF_SECONDS = 300
_TIMEOUT_SECONDS = 5
_GOOGLE_CHAT = re.compile(r"https?://[^?]+/v1/spaces/[^/?]+/messages(\?.*)?")
_MAX_UNITS = 2_000
"""Discord's limit, the lowest of the three. It is applied to UTF-16 units, the stricter count."""


class Webhook:
    def __init__(self, project: Project) -> None:
        self._name = project.settings.name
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
                report = event_report(event) | {"model": self._name, "topic": topic}
                if failure := _post(url, _body(url, report)):
                    self._back_off(failure)
                    return
                self._save_cursor(event.id)
            self._sent, self._failures = event.id, 0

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
    before = project.store.events.last_id()
    try:
        yield
    finally:
        if webhook and project.store.events.last_id() > before:
            webhook.deliver()


def _body(url: str, report: Report) -> Report:
    """A body that Slack, Discord and Google Chat accept, and that triggers no mention."""
    text = _shortened(printable(f"cueline {report['model']}: {report['message']}"))
    if _GOOGLE_CHAT.fullmatch(url):
        # Google Chat refuses unknown fields, and cannot escape a mention such as <users/all>.
        return {"text": text.replace("<", "‹").replace(">", "›")}
    slack = {"text": html.escape(text, quote=False)}  # Else <!everyone> would be a mention.
    discord = {"content": text, "allowed_mentions": {"parse": []}}
    return report | slack | discord  # Slack and Discord ignore unknown fields.


def _shortened(text: str) -> str:
    encoded = text.encode("utf-16-le")
    if len(encoded) <= 2 * _MAX_UNITS:
        return text
    return encoded[: 2 * (_MAX_UNITS - 1)].decode("utf-16-le", errors="ignore") + "…"


def _post(url: str, body: Report) -> str | None:
    """Return None, or the cause of failure without any part of the URL, which may be a secret."""
    import urllib.error  # Imported here, so that commands start without them.
    import urllib.request
    from http.client import HTTPException
    from importlib.metadata import version

    class NoRedirects(urllib.request.HTTPRedirectHandler):
        """urllib would follow a redirect with a GET, and the event would count as delivered."""

        def redirect_request(self, *_: object) -> None:
            return None

    # Discord answers 403 to urllib's own user agent.
    headers = {"Content-Type": "application/json", "User-Agent": f"cueline/{version('cueline')}"}
    request = urllib.request.Request(url, orjson.dumps(body), headers)
    try:
        urllib.request.build_opener(NoRedirects).open(request, None, _TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as error:
        return f"it answered {error.code}"
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        return getattr(cause, "strerror", None) or type(cause).__name__
    return None
