"""The findings that an operator should see first, the most serious on top."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Literal

from cueline.daemon.measure.label_free import SERIOUS_FALL
from cueline.daemon.ops.formatting import counted, estimated, percent, place
from cueline.daemon.ops.reports.queries import Report
from cueline.daemon.stream.source_status import WORKING
from cueline.store import lineage

_MIN_REGRESSION, _MIN_SHORTFALL = 0.05, SERIOUS_FALL
"""The smallest reported drop in a probe score: from an earlier version's, and from the source's."""
_MIN_STANDARD_ERRORS = 3
_MAX_FALLS = 4
_MAX_BACKLOG_WINDOWS = 20
_ASK = "Labels would tell: see `cueline ask`."


VERDICTS = {
    "trouble": "Something is wrong",
    "attention": "Needs a look",
    "unknown": "Accuracy is uncertain",
    "healthy": "All is well",
}
"""By level, the worst first."""


@dataclass(frozen=True)
class Finding:
    level: Literal["trouble", "attention", "unknown"]
    text: str
    domain: float | None = None
    go_back_to: int | None = None


def findings(status: Report, metrics: Report) -> list[Finding]:
    fallen = falls(status, metrics)
    if (more := len(fallen) - _MAX_FALLS) > 0:
        fallen[-more:] = [Finding("attention", f"Accuracy has fallen in {more:,} more domains.")]
    doubts = _doubts(status, metrics, fallen)
    return [*_failures(status), *_sources(status), *fallen, *_waiting(status), *doubts]


def worst_level(found: Iterable[Finding]) -> str:
    return min((each.level for each in found), key=list(VERDICTS).index, default="healthy")


def falls(status: Report, metrics: Report) -> list[Finding]:
    """One for each domain, with the stream's own first. A measurement goes before an estimate."""
    found: dict[float | None, Finding] = {}
    for fall in (
        *_regressions(status, metrics),
        *_shortfalls(status, metrics),
        *_estimated(status),
    ):
        found.setdefault(fall.domain, fall)
    return sorted(found.values(), key=lambda fall: fall.domain != status["current_domain"])


def current_estimate(status: Report) -> Report | None:
    return next((e for e in status["estimates"] if e["domain"] == status["current_domain"]), None)


def ancestry(versions: list[Report], start: int) -> list[Report]:
    """From version 1 to `start`."""
    by_number = {version["version"]: version for version in versions}
    return list(lineage.ancestry(by_number, start, itemgetter("parent")))[::-1]


def _failures(status: Report) -> Iterator[Finding]:
    if (last := status["last_outcome"]) and last["kind"] in ("failed", "damaged"):
        yield Finding("trouble", last["message"])
    if status["storage"]["low_disk"]:
        yield Finding("trouble", "The disk is nearly full, so adaptation is paused.")


def _sources(status: Report) -> Iterator[Finding]:
    for source in status["sources"]:
        if source["problem"]:
            yield Finding("trouble", f"{source['name']}: {source['problem']}")
        elif source["state"] not in WORKING and status["daemon"]:
            yield Finding("attention", f"{source['name']} is {source['state']}.")


def _regressions(status: Report, metrics: Report) -> list[Finding]:
    """Adapted domains on which an ancestor of the live version scored clearly better."""
    *earlier, live = ancestry(metrics["versions"], metrics["live"])
    usable, found = [version for version in earlier if version["weights"] != "thinned"], []
    for column, domain in enumerate(metrics["domains"]):
        scores = {v["version"]: v["scores"]["context"][column] or 0 for v in usable}
        now = live["scores"]["context"][column]
        if not scores or now is None or domain["domain"] not in status["domains"]:
            continue
        if _is_below(now, best := max(scores.values()), _MIN_REGRESSION, domain["probes"]):
            found.append((best - now, _regression(domain["domain"], now, scores)))
    return [finding for _, finding in sorted(found, key=lambda pair: -pair[0])]


def _regression(domain: float, now: float, scores: Mapping[int, float]) -> Finding:
    """The finding names the latest version that scored about as well as the best."""
    best = max(scores.values())
    last_good = max(v for v, score in scores.items() if best - score <= (best - now) / 4)
    text = (
        f"Domain {place(domain)} scores {percent(now)} % on its probes, but scored "
        f"{percent(scores[last_good])} % under version {last_good}."
    )
    severe = best - now >= 2 * _MIN_REGRESSION
    return Finding("trouble" if severe else "attention", text, domain, last_good)


def _shortfalls(status: Report, metrics: Report) -> Iterator[Finding]:
    """Adapted domains that score far below the source domain, the worst first."""
    scores = metrics["versions"][metrics["live"] - 1]["scores"]["context"]
    reached = (
        (now, domain)
        for now, domain in zip(scores, metrics["domains"], strict=True)
        if now is not None and domain["DG"] is not None and domain["domain"] in status["domains"]
    )
    for now, domain in sorted(reached, key=lambda pair: pair[0]):
        source = domain["frozen"] + domain["DG"]
        if _is_below(now, source, _MIN_SHORTFALL, domain["probes"]):
            text = (
                f"Domain {place(domain['domain'])} scores {percent(now)} % on its probes, where "
                f"the source scores {percent(source)} %. A few labels can help: see `cueline ask`."
            )
            yield Finding("trouble" if now < source / 2 else "attention", text, domain["domain"])


def _estimated(status: Report) -> Iterator[Finding]:
    fallen = [each for each in status["estimates"] if each["verdict"] == "fallen"]
    for each in sorted(fallen, key=lambda each: each["live"]["value"]):
        labels = each["live_labels"]
        basis = f"{counted(labels, 'label')} back that." if labels else _ASK
        text = (
            f"Domain {place(each['domain'])} is estimated at {estimated(each['live'])}, where the "
            f"source has about {100 * each['source']:.0f} %. {basis}"
        )
        severe = each["live"]["high"] < each["source"] - SERIOUS_FALL
        yield Finding("trouble" if severe else "attention", text, each["domain"])


def _doubts(status: Report, metrics: Report, fallen: list[Finding]) -> Iterator[Finding]:
    """Nothing is called well unless probes or an estimate show it where the stream is now."""
    domain, now = status["current_domain"], current_estimate(status)
    if domain is None:
        yield Finding("unknown", "No samples have come yet, so only the source is known.")
    elif domain not in (*metrics["probed_domains"], *(fall.domain for fall in fallen)):
        where = f"Domain {place(domain)}, where the stream is now,"
        if not (now and now["live"]):
            advice = "`cueline ask`" if metrics["metric"] == "accuracy" else "`cueline probe`"
            yield Finding("unknown", f"{where} has no estimate. Labels would tell: see {advice}.")
        elif now["verdict"] != "well":
            text = f"is estimated at {estimated(now['live'])}, which does not rule out a fall."
            yield Finding("unknown", f"{where} {text} {_ASK}")


def _is_below(score: float, other: float, min_drop: float, probes: int) -> bool:
    middle = (score + other) / 2
    standard_error = math.sqrt(middle * (1 - middle) / probes)
    return other - score >= max(min_drop, _MIN_STANDARD_ERRORS * standard_error)


def _waiting(status: Report) -> Iterator[Finding]:
    if status["daemon"] is None:
        yield Finding("attention", "No daemon trains this store. Start one with `cueline run`.")
    if status["paused"]:
        pause = status["pause"]["message"] if status["pause"] else ""
        yield Finding("attention", f"Adaptation is paused. {pause}".strip())
    if held := sum(hold["samples"] for hold in status["held"]):
        yield Finding("attention", f"{counted(held, 'sample')} held, and not learnt from.")
    if status["rejected"]:
        count = counted(status["rejected"], "file")
        yield Finding("attention", f"Bad input was rejected, and is kept in {count}.")
    if status["backlog"] > _MAX_BACKLOG_WINDOWS * status["window"]:
        yield Finding("attention", f"{status['backlog']:,} samples wait to be learnt from.")
