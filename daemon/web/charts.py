"""Charts over versions. Positions are in % of the plot, so that it scales to any screen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cueline.daemon.measure.similarity import evenly
from cueline.daemon.ops.formatting import local, place
from cueline.daemon.ops.reports.queries import Report, milestones
from cueline.daemon.settings import GateSettings

_MAX_POINTS, _MAX_LINES = 300, 12
_MAX_COLUMNS, _MAX_ROWS = 24, 36

Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    path: str
    dashed: bool = False


@dataclass(frozen=True)
class Plot:
    lines: list[Line]
    x: Ticks
    y: Ticks
    marks: list[tuple[str, str]] = field(default_factory=list)
    """Dots, as a path and its colour."""
    note: str = ""


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    def __call__(self, values: np.ndarray | float) -> np.ndarray:
        share = np.divide(np.subtract(values, self.low), self.high - self.low or 1)
        return np.round(100 * (share + 0.5 * (self.high == self.low)), 2)

    def ticks(self, min_step: float = 0) -> list[float]:
        """Round values, five at most."""
        if self.high == self.low:
            return [self.low]
        rough = max((self.high - self.low) / 5, min_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * m for m in (1, 2, 5, 10) if power * m >= rough)
        steps = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [float(f"{n * step:.12g}") for n in steps]


def colour(index: int, count: int) -> str:
    """From teal over blue and violet to orange."""
    return f"hsl({175 + 215 * index / max(count - 1, 1):.0f} 70% 47%)"


def dots(x: np.ndarray, y: np.ndarray) -> str:
    """An SVG path of dots. Dots that would coincide are drawn once."""
    places = dict.fromkeys(zip(np.round(x, 1).tolist(), np.round(y, 1).tolist(), strict=True))
    return "".join(f"M{left},{top}h0" for left, top in places)


def version_axis(last: int) -> tuple[Scale, Ticks]:
    scale = Scale(1, last)
    return scale, [(float(scale(v)), f"{v:.0f}") for v in dict.fromkeys([1, *scale.ticks(1)])]


def scores(domains: Sequence[float], line: list[Report], routing: str) -> Plot | None:
    """Each domain's score along the live version's ancestry (thesis figures 5.14 and 5.18)."""
    if not domains:
        return None
    numbers = np.array([version["version"] for version in line])
    columns = evenly(len(domains), _MAX_LINES)
    table = 100 * np.array([[v["scores"][routing][c] for c in columns] for v in line], float)
    (to_x, x), (to_y, y) = version_axis(numbers[-1]), _percent_axis(np.nanmin(table, initial=100))
    lines, marks = [], []
    last_trained = {version["domain"]: row for row, version in enumerate(line)}
    for index, (column, values) in enumerate(zip(columns, table.T, strict=True)):
        shade = colour(index, len(columns))
        lines.append(Line(place(domains[column]), shade, _path(to_x(numbers), to_y(values))))
        if (row := last_trained.get(domains[column])) is not None and not np.isnan(values[row]):
            marks.append((dots(to_x(numbers[[row]]), to_y(values[[row]])), shade))
    shown = f" {len(columns)} of {len(domains)} domains are shown." * (len(columns) < len(domains))
    return Plot(lines, x, y, marks, f"A dot is the last version that trained the domain.{shown}")


def readings(versions: list[Report], gate: GateSettings) -> Plot | None:
    """The gate's readings of every candidate, with its limits."""
    if not (checked := [version for version in versions if "agreement" in version["label_free"]]):
        return None
    to_x, x = version_axis(versions[-1]["version"])
    to_y, y = _percent_axis(0)
    places = to_x(np.array([version["version"] for version in checked]))
    limits = {"agreement": gate.min_agreement, "strangeness": gate.tolerance}
    lines = []
    for index, name in enumerate(("agreement", "retention", "confidence", "strangeness")):
        values = np.array([version["label_free"].get(name) for version in checked], float)
        path = _path(places, to_y(100 * values.clip(0, 1)))
        lines.append(Line(name, colour(index, 4), path))
        if name in limits:
            level = f"M0,{to_y(100 * limits[name])}H100"
            lines.append(Line(f"{name} limit", colour(index, 4), level, dashed=True))
    refused = places[[version["verdict"] == "refused" for version in checked]]
    first, last = (local(version["created_at"]) for version in (checked[0], checked[-1]))
    marks = [(dots(refused, np.full(len(refused), 100)), "var(--bad)")]
    note = f"From {first} to {last}. A red dot is a refusal. Values under 0 lie on 0."
    return Plot(lines, x, y, marks, note)


def heat(metrics: Report, routing: str) -> Report | None:
    """A heat map by domain and version. A long history is thinned, preferring milestones."""
    if not (domains := metrics["probed_domains"]):
        return None
    versions = metrics["versions"]
    if len(versions) > _MAX_COLUMNS:
        ends = milestones(versions)
        kept = {ends[row]["version"] for row in evenly(len(ends), _MAX_COLUMNS)}
        kept |= {row + 1 for row in evenly(len(versions), _MAX_COLUMNS - len(kept)).tolist()}
        versions = [v for v in versions if v["version"] in kept or v["live"]]
    rows = [
        (domains[row], [version["scores"][routing][row] for version in versions])
        for row in evenly(len(domains), _MAX_ROWS)
    ]
    whole = (len(versions), len(rows)) == (len(metrics["versions"]), len(domains))
    return {"versions": versions, "rows": rows, "whole": whole, "routing": routing}


def _percent_axis(lowest: float) -> tuple[Scale, Ticks]:
    low = min(lowest // 20 * 20, 80)
    scale = Scale(100, low)
    return scale, [(float(scale(value)), f"{value:g}") for value in Scale(low, 100).ticks()]


def _path(x: np.ndarray, y: np.ndarray) -> str:
    """An SVG path with gaps at NaN. Downsampling keeps each bucket's minimum and maximum."""
    rows, breaks = np.flatnonzero(~np.isnan(y)), np.isnan(y).cumsum()
    if len(rows) > _MAX_POINTS:
        parts = np.array_split(rows, _MAX_POINTS // 2)
        ends = [part[end(y[part])] for part in parts for end in (np.argmin, np.argmax)]
        rows = np.unique([rows[0], *ends, rows[-1]])
    starts = np.diff(breaks[rows], prepend=-1) > 0
    points = zip(starts, x[rows].tolist(), y[rows].tolist(), strict=True)
    return "".join(f"M{left},{top}h0" if new else f"L{left},{top}" for new, left, top in points)
