"""Labels given as text: in a column, or as the names of folders."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from cueline.daemon.stream.read.errors import CellError, quoted
from cueline.daemon.stream.read.options import fold

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})([.,]0{1,2})?")
_LONGEST = 200


def labels(cells: Sequence[str], classes: Sequence[int | str]) -> np.ndarray:
    """Whole numbers if all are, else text, spelt as in `classes` where those are known."""
    known = [name for name in classes if isinstance(name, str)]
    spelt = {cell: _spelling(cell, known) for cell in dict.fromkeys(cells)}
    for cell, name in spelt.items():
        if name.lower() in _MISSING and name not in known:
            problem = "the label is missing. Fill it in, or remove the row."
            raise CellError(problem, cells.index(cell))
        if len(name) > _LONGEST:
            raise CellError(f"a label has {_LONGEST} characters at most.", cells.index(cell))
    wholes = {cell: int(match[1]) for cell in spelt if (match := _WHOLE.fullmatch(cell))}
    if len(wholes) == len(spelt) and not known:
        return np.array([wholes[cell] for cell in cells], np.int64)
    if not classes:
        _refuse_two_spellings(spelt, cells)
    return np.array([spelt[cell] for cell in cells])


def class_names(names: Sequence[str], classes: Sequence[int | str]) -> list[str]:
    """The classes that a file declares, as text, spelt as in `classes` where those are known."""
    spelt = {name: _spelling(name, list(map(str, classes))) for name in names}
    if max(map(len, names), default=0) > _LONGEST:
        raise CellError(f"a label has {_LONGEST} characters at most.")
    _refuse_two_spellings(spelt, names)
    return [spelt[name] for name in names]


def _spelling(cell: str, known: list[str]) -> str:
    name = unicodedata.normalize("NFC", cell)
    if name in known:
        return name
    alike = [other for other in known if fold(other) == fold(name)]
    return alike[0] if len(alike) == 1 else name


def _refuse_two_spellings(spelt: dict[str, str], cells: Sequence[str]) -> None:
    first: dict[str, str] = {}
    for cell, name in spelt.items():
        # The letters a and A may well be two classes.
        if len(name) > 1 and (other := first.setdefault(fold(name), name)) != name:
            raise CellError(
                f"the labels {quoted(name)} and {quoted(other)} differ only in case or spacing. "
                "Spell them alike, or rename one.",
                cells.index(cell),
            )
