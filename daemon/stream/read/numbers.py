"""Numbers as tables spell them."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from cueline.daemon.stream.read.errors import CellError, quoted

MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"))
IN_DOUBT = "in doubt"
"""Stands for the decimal mark when a point could separate either decimals or thousands."""
_PLAIN = str.maketrans({"−": "-"} | dict.fromkeys("\u00a0\u202f\u2009'’", " "))
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_SPELLINGS = {
    name: re.compile(
        rf"[+-]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{group} ]\d{{3}})+|\d*)"
        rf"([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for name, (mark, group) in _MARKS.items()
}


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    return bool(_marks_that_fit(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first unambiguous cell. 1,234 is ambiguous."""
    fits = (_marks_that_fit(cell) for cell in cells if "." in cell or "," in cell)
    return next((marks[0] for marks in fits if len(marks) == 1), None)


def numbers(cells: Sequence[str], usual_mark: Callable[[], str | None]) -> np.ndarray:
    """Floats, with NaN for missing cells. `usual_mark` is called if no cell shows the mark."""
    mark = decimal_mark(cells) or usual_mark()
    if mark == IN_DOUBT:
        for index in (i for i, cell in enumerate(cells) if "." in cell and is_number(cell)):
            raise _ambiguous_mark(cells[index], index)
        mark = None
    if mark != "comma" and "_" not in "".join(cells):  # To Python, 1_0 is ten.
        with suppress(ValueError):
            return np.array(cells, float)
    return np.array([_number(cell, mark, index) for index, cell in enumerate(cells)], float)


def _ambiguous_mark(cell: str, index: int) -> CellError:
    advice = "Set data.decimal to comma or point."
    return CellError(
        f"the mark in {quoted(cell)} may be for decimals or thousands. {advice}", index
    )


def _marks_that_fit(cell: str) -> list[str]:
    plain = cell.translate(_PLAIN)
    return [name for name, spelling in _SPELLINGS.items() if spelling.fullmatch(plain)]


def _number(cell: str, mark: str | None, index: int) -> float:
    if is_missing(cell):
        return np.nan
    plain = cell.translate(_PLAIN)
    if not _SPELLINGS[mark or "point"].fullmatch(plain):
        like = f" with a decimal {mark}, as the others are" if is_number(cell) else ""
        raise CellError(
            f"{quoted(cell)} is not a number{like}. Correct it, empty it, or remove the row.", index
        )
    if mark is None and "," in cell:
        raise _ambiguous_mark(cell, index)
    decimal, group = _MARKS[mark or "point"]
    return float(plain.replace(group, "").replace(" ", "").replace(decimal, "."))
