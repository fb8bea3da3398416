"""The other figures: the frontier, the radar plot and t-SNE maps."""

import math
from contextlib import suppress
from datetime import datetime

from cueline.daemon.ops.formatting import place, span
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import queries
from cueline.daemon.ops.reports.queries import Report
from cueline.daemon.web.charts import palette
from cueline.daemon.web.vega import Chart, chart, colours, layer, number, tip

_KINDS = {
    "source": "#0f8a80",
    "adapted": "#3d7be0",
    "no drift": "#a9c3ea",
    "waiting": "#8b95a3",
    "held": "#e8912d",
}
_TRACKS = {"waiting": (0, 1), "held": (3.4, 4.4)}
_MAIN_TRACK = (1.2, 3.2)
_MAX_STRETCHES = 300
_SIDE = 240
_DATE_LABEL = "[utcFormat(datum.value, '%Y-%m-%d'), utcFormat(datum.value, '%H:%M')]"


def frontier(project: Project) -> Chart:
    """A strip along the context, or a dial if that has a period."""
    rows = _stretches(project)
    kinds = {kind: shade for kind, shade in _KINDS.items() if any(r["kind"] == kind for r in rows)}
    # The outline keeps a single context visible.
    shades = {"fill": colours("kind", kinds), "stroke": colours("kind", kinds)}
    if period := project.spec.period:
        return _dial(rows, period, shades)
    x = number("low", scale={"zero": False, "padding": 12}, axis={"tickCount": 5})
    with suppress(ValueError):  # No calendar goes as far as some mistyped contexts.
        if project.axis.unit:
            rows = [row | {end: _wall_time(row[end]) for end in ("low", "high")} for row in rows]
            axis = {"labelExpr": _DATE_LABEL, "tickCount": 4, "labelSeparation": 8}
            x |= {"type": "temporal", "scale": {"type": "utc", "padding": 12}, "axis": axis}
    y = number("inner", axis=None, scale={"domain": [0, 4.4]})
    strip = layer("rect", rows, x=x, x2={"field": "high"}, y=y, y2={"field": "outer"}, **shades)
    return chart("The frontier along the context", 70, strip)


def radar(efficiencies: list[Report]) -> Chart | None:
    def corners(values: list[float | None], name: str) -> list[Report]:
        return [
            {"x": (v or 0) * math.sin(angle), "y": (v or 0) * math.cos(angle), "name": name, "i": i}
            for i, v in enumerate(values)
            for angle in [math.tau * i / len(values)]
        ]

    def outline(rows: list[Report], **style: object) -> Chart:
        mark = {"type": "line", "interpolate": "linear-closed"} | style
        return layer(mark, rows, **where, order={"field": "i"}, detail={"field": "name"})

    if not (count := len(efficiencies)):
        return None
    where = {axis: number(axis, axis=None, scale={"domain": [-1.4, 1.4]}) for axis in "xy"}
    rings = [corner for r in (0.25, 0.5, 0.75, 1) for corner in corners([r] * count, str(r))]
    areas = [
        outline(
            corners([e[key] for e in efficiencies], key), stroke=shade, fill=shade, fillOpacity=0.3
        )
        for key, shade in (("efficiency", "#3d7be0"), ("at_limit", "#d9434f"))
    ]
    places = zip(corners([1.25] * count, ""), efficiencies, strict=True)
    names = [corner | {"name": entry["name"]} for corner, entry in places]
    return chart(
        "The five efficiencies",
        _SIDE,
        outline(rings, stroke="currentColor", strokeWidth=0.3),
        *areas,
        layer("text", names, **where, text={"field": "name"}),
        width=_SIDE,
    )


def scatter(groups: list[Report]) -> Report | None:
    """The groups of `tsne.mapped` with their colours, and a chart of their dots and centres."""
    if not groups:
        return None
    shades = palette([group["name"] for group in groups])
    rows = [{"x": x, "y": y, "name": g["name"]} for g in groups for x, y in g["points"]]
    colour = colours("name", shades, legend=None)
    dots, centres = (
        {axis: number(axis, axis=None, scale={"zero": False}, **options) for axis in "xy"}
        for options in ({}, {"aggregate": "mean"})
    )
    large = {"type": "circle", "size": 220, "opacity": 1, "stroke": "currentColor"}
    layers = (
        layer("circle", rows, **dots, color=colour),
        layer(large, rows, **centres, color=colour),
    )
    return {"groups": groups, "colours": shades, "chart": chart("A t-SNE map", 340, *layers)}


def _stretches(project: Project) -> list[Report]:
    """Where there are too many to draw, neighbours of one kind are joined."""
    found = sorted(queries.frontier(project), key=lambda each: (each["kind"], each["low"]))
    reach = max((s["high"] for s in found), default=0) - min((s["low"] for s in found), default=0)
    gap = reach / _MAX_STRETCHES if len(found) > _MAX_STRETCHES else -math.inf
    joined: list[Report] = []
    for each in found:
        if joined and joined[-1]["kind"] == each["kind"] and each["low"] - joined[-1]["high"] < gap:
            joined[-1]["high"] = max(each["high"], joined[-1]["high"])
        else:
            joined.append(each)
    for each in joined:
        kind = "no drift" if each["kind"] == "steady" else each["kind"]
        inner, outer = _TRACKS.get(kind, _MAIN_TRACK)
        text = tip(f"{span(each['low'], each['high'])}: {kind}")
        each |= {"kind": kind, "inner": inner, "outer": outer, "tip": text}
    return joined


def _dial(rows: list[Report], period: float, shades: Chart) -> Chart:
    angles = {"domain": [0, period], "range": [0, math.tau]}
    radii = {"type": "linear", "domain": [0, 4.4], "range": [52, 96]}
    ticks = [{"low": (at := period * n / 8), "name": place(round(at, 6))} for n in range(8)]
    theta = number("low", scale=angles, stack=None)
    arcs = {"theta2": {"field": "high"}, "radius2": {"field": "inner"}}
    return chart(
        "The frontier around the period",
        _SIDE,
        layer(
            "arc",
            rows,
            theta=theta,
            radius=number("outer", scale=radii, stack=None),
            **arcs,
            **shades,
        ),
        layer({"type": "text", "radius": 110}, ticks, theta=theta, text={"field": "name"}),
    )


def _wall_time(context: float) -> str:
    """The store's local time, written as UTC so that the chart does not shift it."""
    return f"{datetime.fromisoformat(place(context)).isoformat()}Z"
