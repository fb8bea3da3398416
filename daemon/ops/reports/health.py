"""Is all well? The findings that an operator should see first, the gravest on top."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Literal

from cueline.daemon.ops.formatting import counted, percent, place
from cueline.daemon.ops.reports.queries import Report
from cueline.store import lineage

_SLIP, _EVIDENCE = 0.05, 3
"""The least loss on a domain's probes that is reported: as a share, and in standard errors."""
_LAG = 0.2
_MAX_SLIPS = 3
_DEEP = 20
"""Windows of backlog."""


@dataclass(frozen=True)
class Finding:
    level: Literal["trouble", "attention"]
    text: str
    domain: float | None = None
    go_back_to: int | None = None


def findings(status: Report, metrics: Report) -> list[Finding]:
    slips = _slips(status, metrics)
    named = {finding.domain for finding in slips}
    lags = [finding for finding in _lags(status, metrics) if finding.domain not in named]
    return [*_failures(status), *slips, *lags[:_MAX_SLIPS], *_waiting(status)]


def ancestry(versions: list[Report], start: int) -> list[Report]:
    """From version 1 to `start`."""
    by_number = {version["version"]: version for version in versions}
    return list(lineage.ancestry(by_number, start, itemgetter("parent")))[::-1]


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
        if not scores or now is None or domain["domain"] not in status["domains"]:
            continue
        if _is_below(now, best := max(scores.values()), _SLIP, domain["probes"]):
            slips.append((best - now, _slip(domain["domain"], now, scores)))
    return [finding for _, finding in sorted(slips, key=lambda slip: -slip[0])[:_MAX_SLIPS]]


def _slip(domain: float, now: float, scores: Mapping[int, float]) -> Finding:
    """It names the latest version that was about as good as the best."""
    best = max(scores.values())
    last_good = max(v for v, score in scores.items() if best - score <= (best - now) / 4)
    text = (
        f"Domain {place(domain)} scores {percent(now)} % on its probes, but scored "
        f"{percent(scores[last_good])} % under version {last_good}."
    )
    return Finding("trouble" if best - now >= 2 * _SLIP else "attention", text, domain, last_good)


def _lags(status: Report, metrics: Report) -> Iterator[Finding]:
    """Reached domains that score far below the source, the worst first: drift was not followed."""
    scores = metrics["versions"][metrics["live"] - 1]["scores"]["context"]
    reached = (
        (now, domain)
        for now, domain in zip(scores, metrics["domains"], strict=True)
        if now is not None and domain["DG"] is not None and domain["domain"] in status["domains"]
    )
    for now, domain in sorted(reached, key=lambda pair: pair[0]):
        if _is_below(now, source := domain["frozen"] + domain["DG"], _LAG, domain["probes"]):
            text = (
                f"Domain {place(domain['domain'])} scores {percent(now)} % on its probes, where "
                f"the source scores {percent(source)} %. A few labels and `cueline teach` can help."
            )
            yield Finding("trouble" if now < source / 2 else "attention", text, domain["domain"])


def _is_below(score: float, other: float, least: float, probes: int) -> bool:
    middle = (score + other) / 2
    return other - score >= max(least, _EVIDENCE * math.sqrt(middle * (1 - middle) / probes))


def _waiting(status: Report) -> Iterator[Finding]:
    if status["daemon"] is None:
        yield Finding("attention", "No daemon trains this store. Start one with `cueline run`.")
    if status["paused"]:
        yield Finding("attention", "Adaptation is paused.")
    if held := sum(hold["samples"] for hold in status["held"]):
        yield Finding("attention", f"{counted(held, 'sample')} held, and not learnt from.")
    if status["rejected"]:
        yield Finding("attention", f"The inbox rejected {counted(status['rejected'], 'file')}.")
    if status["backlog"] > _DEEP * status["window"]:
        yield Finding("attention", f"{status['backlog']:,} samples wait to be learnt from.")
