"""Judging each version with the stream's labels, which cueline itself never sees."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from forms import Arrays
from scenarios import take
from scoring import Figures, Judge, compare, is_scored, losses, thinned

from cueline.store.records import Version
from cueline.store.store import Store

_MOST_SAMPLES = 500
_RIVALS = ("parent", "version_1")
Labels = Callable[[Arrays, int], np.ndarray]
"""Gives one version's answers."""


def versions(store: Store, judge: Judge, labels: Labels) -> list[Figures]:
    """Every version after the first, with its true accuracy if the task is to classify."""
    went_live = {move.version for move in store.versions.moves().values()}
    told = ("id", "parent", "domain", "method", "verdict", "samples", "readings", "reasons")
    return [
        {name: getattr(version, name) for name in told}
        | {"context": [version.context_low, version.context_high], "seconds": version.seconds}
        | {"live": version.id in went_live}
        | _judged(version, judge, labels)
        for version in store.versions.all().values()
        if version.parent is not None
    ]


def tally(audited: list[Figures]) -> Figures:
    live = [version for version in audited if version["live"]]
    refused = [version for version in audited if version["verdict"] == "refused"]
    counts: Figures = {"live": len(live), "judged": sum("n" in version for version in live)}
    for finding in ("worse_than", "harm_against"):
        found = Counter(rival for version in live for rival in version.get(finding, ()))
        counts[finding] = {rival: found[rival] for rival in _RIVALS}
    wrongly = sum("n" in version and not version["worse_than"] for version in refused)
    return counts | {"refused": len(refused), "wrongly_refused": wrongly}


def _judged(version: Version, judge: Judge, labels: Labels) -> Figures:
    """On the stream's samples in the version's domain and range of context.

    It is `worse_than` a rival if it loses over a point of accuracy and over two samples. That can
    be chance, so `harm_against` names the rivals for which the loss passes the test for harm.
    """
    stream = judge.stream
    if stream["y"].ndim > 1 or version.context_low is None:
        return {}
    context = stream["context"]
    inside = (version.context_low <= context) & (context <= version.context_high)
    rows = np.flatnonzero(inside & is_scored(stream["y"]))
    if not len(rows := rows[judge.axis.domain(context[rows]) == version.domain]):
        return {}
    rows = rows[thinned(len(rows), _MOST_SAMPLES)]
    samples, first = take(stream, rows), judge.frozen_stream[rows]
    own = labels(samples, version.id)
    parent = first if version.parent == 1 else labels(samples, version.parent)
    figures: Figures = {"n": len(rows), "worse_than": [], "harm_against": []}
    for rival, answers in zip(_RIVALS, (parent, first), strict=True):
        pair = compare(samples["y"], answers, own)
        for measure in ("accuracy", "balanced"):
            scores = {"own": pair[measure]["adapted"], rival: pair[measure]["frozen"]}
            figures[measure] = figures.get(measure, {}) | scores
        if (answers == samples["y"]).sum() - (own == samples["y"]).sum() > max(2, len(rows) / 100):
            figures["worse_than"].append(rival)
        if any(losses(pair)):
            figures["harm_against"].append(rival)
    return figures
