"""Estimates of accuracy as text for people. Each is marked as an estimate, with its range."""

from cueline.daemon.ops.formatting import (
    BLIND_SPOTS,
    backing,
    estimated,
    in_domains,
    place,
    points,
    table,
)
from cueline.daemon.ops.reports.health import current_estimate
from cueline.daemon.ops.reports.queries import Report

NOTE = (
    f"~ Estimated, in %, with a range that should hold the truth nine times in ten.\n{BLIND_SPOTS}"
)


def status_rows(status: Report) -> list[tuple[str, str]]:
    rows = [("Accuracy now", _now(status))]
    for verdict, title in (
        ("fallen", "Estimated fall"),
        ("unsure", "Unsure"),
        ("unknown", "Not known"),
    ):
        if domains := [
            each["domain"] for each in status["estimates"] if each["verdict"] == verdict
        ]:
            rows.append((title, f"{in_domains(domains)}; see `cueline metrics`"))
    return rows


def by_domain(estimates: list[Report]) -> str:
    rows = [
        (
            place(each["domain"]),
            *(estimated(each[name], "") for name in ("live", "frozen")),
            *(points(each[name]) for name in ("DA", "CF")),
            each["labels"],
            each["verdict"],
        )
        for each in estimates
    ]
    header = ("domain", "live~", "version 1~", "DA~", "CF~", "labels", "verdict")
    return f"Estimated accuracy on the stream\n{table(header, rows)}\n{NOTE}"


def cells(estimate: Report | None) -> tuple[str, str]:
    """The live model's estimate, and its gain over version 1."""
    return (estimated(estimate["live"], ""), points(estimate["DA"])) if estimate else ("-", "-")


def _now(status: Report) -> str:
    if (domain := status["current_domain"]) is None:
        return "not known, since no samples have come yet"
    if not (now := current_estimate(status)) or not now["live"]:
        return f"not known in domain {place(domain)}"
    source = "" if now["source"] is None else f"; the source: about {100 * now['source']:.0f} %"
    return (
        f"estimated {estimated(now['live'])} in domain {place(domain)}, {backing(now)}; "
        f"version 1 there: {estimated(now['frozen'])}{source}"
    )
