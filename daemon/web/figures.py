"""The other figures: the frontier, the lineage, the radar plot and t-SNE maps."""

import math
from itertools import pairwise

import numpy as np

from cueline.daemon.ops.formatting import place
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import queries
from cueline.daemon.ops.reports.queries import Report
from cueline.daemon.web.charts import Scale, colour, dots, version_axis

_MIN_LENGTH = 0.8
"""The shortest drawn interval in %, so that a single context value is visible."""
_MAIN, _BRANCHES, _REFUSED = 40, (58, 72), 90
"""The heights of the lineage's rows."""
_MAX_LINKED, _MAX_ROLLBACKS = 120, 60


def frontier(project: Project) -> Report:
    """The context intervals, as starts and lengths in % of the period or of the known range."""
    stretches, period = queries.frontier(project), project.spec.period
    ends = [stretch[end] for stretch in stretches for end in ("low", "high")] or [0.0]
    margin = project.spec.domain_width / 2
    scale = Scale(0, period) if period else Scale(min(ends) - margin, max(ends) + margin)
    for stretch in stretches:
        length = max(float(scale(stretch["high"]) - scale(stretch["low"])), _MIN_LENGTH)
        middle = float(scale((stretch["low"] + stretch["high"]) / 2))
        stretch |= {"start": round((middle - length / 2) % 100, 2), "length": min(length, 100)}
    ticks = [period * eighth / 8 for eighth in range(8)] if period else scale.ticks()
    names = list(map(place, np.round(ticks, 6)))
    if project.axis.unit:  # Full timestamps would overlap on a phone.
        on_one_day = len({name[:10] for name in names}) < len(names)
        names = [name[11:] if on_one_day else name[5:10] for name in names]
    marks = [(float(scale(tick)), name) for tick, name in zip(ticks, names, strict=True)]
    return {
        "period": period,
        "stretches": stretches,
        "kinds": list(dict.fromkeys(stretch["kind"] for stretch in stretches)),
        "ticks": [(*_on_circle(at / 100, 47), name) for at, name in marks] if period else marks,
    }


def lineage(versions: list[Report], line: list[Report], moves: list[Report]) -> Report:
    """The live version's ancestry is the top row; abandoned and refused versions hang below."""
    to_x, ticks = version_axis(versions[-1]["version"])
    x = dict(enumerate(to_x(np.arange(1, len(versions) + 1)).tolist(), 1))
    y, branches = dict.fromkeys((version["version"] for version in line), _MAIN), 0
    edges: dict[str, None] = {}
    for version in (version for version in versions if version["version"] not in y):
        number, parent = version["version"], version["parent"]
        branches += y[parent] == _MAIN
        y[number] = _REFUSED if version["reasons"] else _BRANCHES[branches % len(_BRANCHES)]
        edges[f"M{x[parent]:.1f},{y[parent]}V{y[number]}H{x[number]:.1f}"] = None
    jumps = [
        (before["version"], move["version"], move)
        for before, move in pairwise(moves)
        if move["action"] in ("rollback", "promote") and move["version"] in x
    ][-_MAX_ROLLBACKS:]
    marked = [v for v in versions if len(versions) <= _MAX_LINKED or v["live"]]
    refused = np.array([x[v["version"]] for v in versions if y[v["version"]] == _REFUSED])
    return {
        "x": ticks,
        "main": f"M{x[1]},{_MAIN}H{x[line[-1]['version']]}",
        "branches": "".join(edges),
        "refused": dots(refused, np.full(len(refused), _REFUSED)),
        "jumps": [
            (f"M{x[a]},{y[a]}C{x[a]},-5 {x[b]},-5 {x[b]},{y[b]}", a, move) for a, b, move in jumps
        ],
        "versions": [
            (f"M{x[v['version']]},{y[v['version']]}h0", y[v["version"]] == _MAIN, v) for v in marked
        ],
    }


def radar(efficiencies: list[Report]) -> Report | None:
    def outline(values: list[float | None]) -> str:
        corners = (_on_circle(i / len(values), 34 * (v or 0)) for i, v in enumerate(values))
        return " ".join(f"{x},{y}" for x, y in corners)

    if not (count := len(efficiencies)):
        return None
    return {
        "rings": [outline([share] * count) for share in (0.25, 0.5, 0.75, 1)],
        "area": outline([entry["efficiency"] for entry in efficiencies]),
        "limits": outline([entry["at_limit"] for entry in efficiencies]),
        "axes": [
            (*_on_circle(i / count, 34), *_on_circle(i / count, 44), entry["name"])
            for i, entry in enumerate(efficiencies)
        ],
    }


def scatter(groups: list[Report]) -> list[Report]:
    """The groups of `tsne.mapped`, each with a colour, its dots and its centre."""
    if not groups:
        return []
    every = np.concatenate([group["points"] for group in groups])
    middle, reach = (every.min(0) + every.max(0)) / 2, 0.54 * np.ptp(every, axis=0).max()
    scale, drawn = Scale(-reach, reach), []
    for index, group in enumerate(groups):
        points = scale(np.array(group["points"]) - middle)
        marks = {"dots": dots(*points.T), "centre": dots(*points.mean(0, keepdims=True).T)}
        drawn.append(group | marks | {"colour": colour(index, len(groups))})
    return drawn


def _on_circle(turns: float, radius: float) -> tuple[float, float]:
    """Clockwise from the top, about the middle of a square of side 100."""
    angle = 2 * math.pi * turns
    return round(50 + radius * math.sin(angle), 2), round(50 - radius * math.cos(angle), 2)
