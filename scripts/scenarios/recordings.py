"""Scenarios on data sets that bring their own drift and context."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import forms
import numpy as np
from forms import Arrays

from scenarios.base import Builder, Scenario, recorded, take


def real(rows: Arrays, n: int, options: dict[str, object], by_context: bool = False) -> Scenario:
    """The first `n` rows are the source; of the others every fourth (row, or context) is test."""
    rest = take(rows, slice(n, None))
    rank = np.arange(len(rest["x"]))
    if by_context:
        rank = np.unique(rest["context"], return_inverse=True)[1]
    test = rank % 4 == 3
    return Scenario(take(rows, slice(n)), [take(rest, ~test)], {"test": take(rest, test)}, options)


def keystroke(data: Path, _rng: np.random.Generator) -> Scenario:
    return real(recorded(data, "keystroke"), 200, {"domain-width": 200})


def keystroke_table(data: Path, _rng: np.random.Generator) -> Scenario:
    rows = recorded(data, "keystroke")
    rows["y"] = np.array(["Ada", "Ben", "Cy", "Dot"])[np.unique(rows["y"], return_inverse=True)[1]]
    return replace(real(rows, 200, {"domain-width": 200}), form=forms.table)


def coil20(data: Path, _rng: np.random.Generator) -> Scenario:
    rows = recorded(data, "coil20")
    return real(rows, int((rows["context"] < 30).sum()), {"period": 360, "domain-width": 30}, True)


def gas(data: Path, rng: np.random.Generator) -> Scenario:
    rows = recorded(data, "gas_drift")
    rows = take(rows, np.lexsort((rng.random(len(rows["x"])), rows["context"])))
    return real(rows, int((rows["context"] <= 2).sum()), {"domain-width": 1})


def elec2(data: Path, _rng: np.random.Generator) -> Scenario:
    return real(recorded(data, "elec2"), 5_000, {"domain-width": 60})


def occupancy(data: Path, _rng: np.random.Generator) -> Scenario:
    return real(recorded(data, "occupancy"), 8_143, {"period": 24})


def insects(data: Path, _rng: np.random.Generator) -> Scenario:
    rows = recorded(data, "insects")
    return real(rows, int((rows["context"] < 22).sum()), {})


def noaa(data: Path, _rng: np.random.Generator) -> Scenario:
    return real(recorded(data, "noaa"), 908, {})


def overlapping(data: Path, _rng: np.random.Generator, name: str) -> Scenario:
    """The source is the first 5 % of rows, and the width is its span."""
    rows = recorded(data, name)
    n = len(rows["x"]) // 20
    return real(rows, n, {"domain-width": n})


SCENARIOS: dict[str, Builder] = {
    "keystroke": keystroke,
    "keystroke-table": keystroke_table,
    "coil20": coil20,
    "gas": gas,
    "elec2": elec2,
    "occupancy": occupancy,
    "insects": insects,
    "noaa": noaa,
    **{name: partial(overlapping, name=name) for name in ("ug_2c_2d", "2cht")},
}
