"""Is all well? The findings that an operator should see first, the gravest on top."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from cueline.daemon.stream.axis import spell

Report = dict[str, Any]
_SLIP, _EVIDENCE = 0.05, 3
"""The least loss on a domain's probes that is reported: as a share, and in standard errors."""
_MOST_SLIPS = 3
_DEEP = 20
"""Windows of backlog."""


@dataclass(frozen=True)
class Finding:
    level: Literal["trouble", "attention"]
    text: str
    go_back_to: int | None = None


def findings(status: Report, metrics: Report) -> list[Finding]:
    return [*_failures(status), *_slips(status, metrics), *_waiting(status)]


def gain(metrics: Report) -> Report | None:
    """The live version's mean score over the probed domains it has reached, and version 1's."""
    reached = [domain["frozen"] for domain in metrics["domains"] if domain["P"] is not None]
    if not reached:
        return None
    live = metrics["measures"]["context"]["f_C"]
    return {"live": live, "frozen": sum(reached) / len(reached), "domains": len(reached)}


def ancestry(versions: list[Report], start: int) -> list[Report]:
    """From version 1 to `start`."""
    line, by_number = [], {version["version"]: version for version in versions}
    while version := by_number.get(start):
        line.append(version)
        start = version["parent"]
    return line[::-1]


def _failures(status: Report) -> Iterator[Finding]:
    if (last := status["last_outcome"]) and last["kind"] in ("failed", "damaged"):
        yield Finding("trouble", last["message"])
    if status["storage"]["low_disk"]:
        yield Finding("trouble", "The disk is nearly full, so adaptation is paused.")


def _slips(status: Report, metrics: Report) -> list[Finding]:
    """Reached domains that an ancestor of the live version scored clearly better on."""
    *earlier, live = ancestry(metrics["versions"], metrics["live"])
    usable, slips = [version for version in earlier if version["weights"] != "thinned"], []
    for column, domain in enumerate(metrics["domains"]):
        scores = {v["version"]: v["scores"]["context"][column] or 0 for v in usable}
        now = live["scores"]["context"][column]
        if scores and now is not None and domain["domain"] in status["domains"]:
            loss, middle = max(scores.values()) - now, (max(scores.values()) + now) / 2
            chance = math.sqrt(middle * (1 - middle) / domain["probes"])
            if loss >= max(_SLIP, _EVIDENCE * chance):
                slips.append((loss, _slip(domain["domain"], now, scores)))
    return [finding for _, finding in sorted(slips, key=lambda slip: -slip[0])[:_MOST_SLIPS]]


def _slip(domain: float, now: float, scores: Mapping[int, float]) -> Finding:
    """It names the latest version that was about as good as the best."""
    best = max(scores.values())
    last_good = max(v for v, score in scores.items() if best - score <= (best - now) / 4)
    text = (
        f"Domain {spell(domain)} scores {100 * now:.1f} % on its probes, but scored "
        f"{100 * scores[last_good]:.1f} % under version {last_good}."
    )
    return Finding("trouble" if best - now >= 2 * _SLIP else "attention", text, last_good)


def _waiting(status: Report) -> Iterator[Finding]:
    if status["daemon"] is None:
        yield Finding("attention", "No daemon trains this store. Start one with `cueline run`.")
    if status["paused"]:
        yield Finding("attention", "Adaptation is paused.")
    if held := sum(hold["samples"] for hold in status["held"]):
        yield Finding("attention", f"{held:,} samples are held, and not learnt from.")
    if status["rejected"]:
        yield Finding("attention", f"{status['rejected']:,} files were rejected; see rejected/.")
    if status["backlog"] > _DEEP * status["window"]:
        yield Finding("attention", f"{status['backlog']:,} samples wait to be learnt from.")
