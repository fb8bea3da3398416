"""Charts over versions. A long history is thinned, but keeps its highs and lows."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from cueline.daemon.measure.similarity import evenly
from cueline.daemon.ops.formatting import place
from cueline.daemon.ops.reports.queries import Report, milestones
from cueline.daemon.settings import GateSettings
from cueline.daemon.web.vega import Chart, chart, colours, layer, number, tip

_MAX_POINTS, _MAX_LINES = 360, 12
"""The points are shared out among a chart's lines."""
_MAX_COLUMNS, _MAX_ROWS = 24, 36
_MAX_MARKED, _MAX_ROLLBACKS = 120, 60
_VERSION = number(
    "version",
    title="version",
    axis={"format": "d", "tickMinStep": 1, "tickCount": 6, "grid": False},
    scale={"zero": False, "nice": False},
)
_FATES = {
    "live": "#1a9f5b",
    "its ancestors": "#3d7be0",
    "abandoned": "#8b95a3",
    "refused": "#d9434f",
    "rollback or promotion": "#e8912d",
}


def palette(names: Sequence[str]) -> dict[str, str]:
    """From teal over blue and violet to orange."""
    hues = np.linspace(175, 390, len(names)) % 360
    return {name: f"hsl({hue:.0f}, 70%, 47%)" for name, hue in zip(names, hues, strict=True)}


def scores(domains: Sequence[float], line: list[Report], routing: str) -> Chart | None:
    """Each domain's score along the live version's ancestry (thesis figures 5.14 and 5.18)."""
    series = {
        f"domain {place(domains[column])}": [v["scores"][routing][column] for v in line]
        for column in evenly(len(domains), _MAX_LINES)
    }
    return chart("Scores by version", 200, *_lines(line, series)) if domains else None


def readings(versions: list[Report], gate: GateSettings) -> Chart | None:
    """The gate's readings of every candidate, with its limits."""
    if not (checked := [version for version in versions if "agreement" in version["label_free"]]):
        return None
    names = ("agreement", "retention", "confidence", "strangeness")
    series = {name: [version["label_free"].get(name) for version in checked] for name in names}
    limits = [{"value": 100 * limit} for limit in (gate.min_agreement, gate.tolerance)]
    dashes = {"type": "rule", "strokeDash": [4, 5], "color": "currentColor"}
    rules = layer(dashes, limits, y=number("value"))
    return chart("Gate readings by version", 200, *_lines(checked, series), rules)


def lineage(versions: list[Report], line: list[Report], moves: list[Report]) -> Chart:
    """The live version's ancestry is the top row; abandoned and refused versions hang below."""
    fates = {v["version"]: "refused" if v["reasons"] else "abandoned" for v in versions}
    fates |= {v["version"]: "live" if v["live"] else "its ancestors" for v in line}
    rows = {n: {"abandoned": 1, "refused": 0}.get(fate, 2) for n, fate in fates.items()}
    shown = _spread_out(versions, fates)

    def edge(before: int, after: int, fate: str) -> Report:
        ends = {"version": before, "row": rows[before], "to": after, "to_row": rows[after]}
        return ends | {"fate": fate}

    edges = [edge(1, line[-1]["version"], "its ancestors")]
    edges += [edge(v["parent"], v["version"], "abandoned") for v in shown if rows[v["version"]] < 2]
    edges += [
        edge(before["version"], move["version"], "rollback or promotion")
        | {"row": 2.7, "to_row": 2.7}
        for before, move in pairwise(moves)
        if move["action"] in ("rollback", "promote")
        and {before["version"], move["version"]} <= rows.keys()
    ][-_MAX_ROLLBACKS:]
    points = [
        {"version": (n := v["version"]), "row": rows[n], "fate": fates[n]}
        | {"tip": tip(f"Version {n}: {v['method']}, domain {place(v['domain'])}, {v['verdict']}")}
        for v in shown
    ]
    y = number("row", axis=None, scale={"domain": [-0.4, 3]})
    where = {"x": _VERSION, "y": y, "color": colours("fate", _FATES)}
    return chart(
        "The lineage of versions",
        110,
        layer("rule", edges, **where, x2={"field": "to"}, y2={"field": "to_row"}),
        layer({"type": "circle", "size": 70, "opacity": 1}, points, **where),
    )


def heat(metrics: Report, routing: str) -> Report | None:
    """A table by domain and version. It has the largest rise and fall, with their parents."""
    if not (domains := metrics["probed_domains"]):
        return None
    versions = metrics["versions"]
    table = np.array([version["scores"][routing] for version in versions], float)
    parents = np.array([version["parent"] or 1 for version in versions]) - 1
    changes = np.nan_to_num(table - table[parents])
    peaks, rows = np.unravel_index([changes.argmax(), changes.argmin()], changes.shape)
    kept = {*peaks, *parents[peaks], metrics["live"] - 1}
    ends = [version["version"] - 1 for version in milestones(versions)]
    kept |= {ends[index] for index in evenly(len(ends), _MAX_COLUMNS - len(kept))}
    kept |= {
        *evenly(
            len(versions),
            _MAX_COLUMNS - len(kept) if len(versions) > _MAX_COLUMNS else len(versions),
        )
    }
    versions = [versions[index] for index in sorted(kept)]
    cells = [
        (domains[row], [version["scores"][routing][row] for version in versions])
        for row in np.union1d(evenly(len(domains), _MAX_ROWS), rows)
    ]
    whole = (len(versions), len(cells)) == (len(metrics["versions"]), len(domains))
    return {"versions": versions, "rows": cells, "whole": whole, "routing": routing}


def _spread_out(versions: list[Report], fates: dict[int, str]) -> list[Report]:
    """Some versions of each fate."""
    groups = ([v for v in versions if fates[v["version"]] == fate] for fate in _FATES)
    return [group[index] for group in groups for index in evenly(len(group), _MAX_MARKED)]


def _lines(versions: list[Report], series: dict[str, list[float | None]]) -> list[Chart]:
    """The legend gives each line's last value, and each point its own."""
    points, names = [], []
    for name, shares in series.items():
        values = (100 * np.array(shares, float).clip(0, 1)).round(1)
        if len(rows := _extremes(values, _MAX_POINTS // len(series))):
            names.append(legend := f"{name.removeprefix('domain ')}: {values[rows[-1]]} %")
            for row in rows:
                point = {"version": versions[row]["version"], "value": values[row], "line": legend}
                points.append(
                    point | {"tip": tip(f"Version {point['version']}, {name}: {values[row]} %")}
                )
    y = number("value", scale={"zero": False}, axis={"tickCount": 5})
    where = {"x": _VERSION, "y": y, "color": colours("line", palette(names))}
    plain = [{key: value for key, value in point.items() if key != "tip"} for point in points]
    dots = {"type": "circle", "size": 22, "opacity": 1}
    return [layer("line", plain, **where), layer(dots, points, **where)]


def _extremes(values: np.ndarray, most: int) -> np.ndarray:
    """The first and last known values' rows, and those of each stretch's lowest and highest."""
    if len(rows := np.flatnonzero(~np.isnan(values))) <= most:
        return rows
    parts = np.array_split(rows, most // 2)
    ends = [part[end(values[part])] for part in parts for end in (np.argmin, np.argmax)]
    return np.unique([rows[0], *ends, rows[-1]])
