"""One event for each fall in accuracy, estimated or measured, which the webhook then sends."""

from cueline.daemon.ops.formatting import AXIS
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import health, queries

_MAX_NAMED = 3


def announce_falls(project: Project) -> None:
    """A domain is announced again only after it has been well in between."""
    store, token = project.store, AXIS.set(project.axis)
    try:
        status = queries.status(project)
        falls = {fall.domain: fall.text for fall in health.falls(status, queries.metrics(project))}
    finally:
        AXIS.reset(token)
    doubted = {each["domain"] for each in status["estimates"] if each["verdict"] != "well"}
    before = store.estimates.alerts()
    if (after := {d for d in falls if d is not None} | before & doubted) == before:
        return
    with store.transaction():
        if texts := [text for domain, text in falls.items() if domain not in before]:
            more = f" It has fallen in {len(texts) - _MAX_NAMED:,} more domains." * (
                len(texts) > _MAX_NAMED
            )
            store.events.add(
                "accuracy", "Accuracy has fallen. " + " ".join(texts[:_MAX_NAMED]) + more
            )
        store.estimates.set_alerts(after)
