"""Holds grouped by their cause, each with the step to take next."""

from cueline.daemon.ops.formatting import around
from cueline.daemon.ops.reports.queries import Report
from cueline.store.records import HoldKind

_ASK = "Label a few of them: see `cueline ask`."
_NEXT_STEPS = {
    HoldKind.GARBAGE: "Mend the sensor, then discard them.",
    HoldKind.UNLIKE: "Discard them if they are faulty, or else label a few: see `cueline ask`.",
    HoldKind.GROUNDLESS: _ASK,
    HoldKind.REFUSED: _ASK,
    HoldKind.ROLLBACK: "Discard them if they caused the fault, and otherwise release them.",
    HoldKind.DAMAGED: "Release them after `cueline restore BACKUP --blobs-only`, or discard them.",
}


def by_cause(holds: list[Report]) -> list[Report]:
    """A lasting jump makes a hold in every domain, which would hide all others. Newest first."""
    groups: dict[tuple[str, str], list[Report]] = {}
    for hold in sorted(holds, key=lambda hold: -hold["id"]):
        groups.setdefault((hold["kind"], hold["reason"]), []).append(hold)
    return [
        {
            "kind": kind,
            "reason": reason,
            "holds": alike,
            "samples": sum(hold["samples"] for hold in alike),
            "where": around((hold["context_low"], hold["context_high"]) for hold in alike),
            "since": min(hold["since"] for hold in alike),
            "next_step": _next_step(HoldKind(kind), alike),
        }
        for (kind, reason), alike in groups.items()
    ]


def _next_step(kind: HoldKind, holds: list[Report]) -> str:
    retried = "They are tried again as the gap fills." * any(h["retried"] for h in holds)
    bridge = "If only the light changed, `cueline bridge` can cross the jump."
    steps = [retried, bridge * any(hold["bridgeable"] for hold in holds), _NEXT_STEPS[kind]]
    return " ".join(filter(None, steps))
