"""Tables as delimited text: finding the separator and the header."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from statistics import median_low

from cueline.daemon.stream.read.errors import IncompleteError, quoted
from cueline.daemon.stream.read.imagery.video import PICTURE_SUFFIXES
from cueline.daemon.stream.read.numbers import is_missing, is_number
from cueline.daemon.stream.read.options import fold
from cueline.daemon.stream.read.tabular.table import Table, limit_cells
from cueline.daemon.stream.read.times import looks_like_time
from cueline.daemon.stream.validate import BadInputError

log = logging.getLogger(__name__)

_SEPARATORS = ",;\t|"
_BLANKS = re.compile(r"[ \t]+")
_HEAD_ROWS = 100
_HEAD_CHARACTERS = 2**18
_DATED = re.compile(r"\d(?!/[^\W\d])")
"""Matches a cell that starts with a digit, as a date does, but not a unit such as 1/min."""
_TOTALS = ("total", "totals", "grand total", "sum")

Row = tuple[int, list[str]]


def read_delimited(text: str, expected: Collection[str], earlier: Sequence[str] = ()) -> Table:
    """`expected` holds folded column names, which tell the header from titles above it.

    `earlier` names the columns if the text has no header.
    """
    separator = max(_SEPARATORS, key=lambda each: _separator_score(text[:_HEAD_CHARACTERS], each))
    if _is_spaced(text[:_HEAD_CHARACTERS], separator):
        text, separator = _BLANKS.sub(" ", text), " "
    limit_cells(text.count(separator) + max(text.count("\n"), text.count("\r")))
    rows = _rows(text, separator)
    if not (head := list(islice(rows, _HEAD_ROWS))):
        return Table([], [], [])
    unambiguous = separator != "," or text.startswith('"')
    if _has_row_names([cells for _, cells in head], unambiguous, expected):
        head[1:] = [(number, cells[1:]) for number, cells in head[1:]]
        rows = ((number, cells[1:]) for number, cells in rows)
    names, head = _split_header(head, expected, earlier)
    numbers, body = [], []
    for number, cells in chain(head, rows):
        if cells[: len(names)] != names:  # A logger that restarts writes its header again.
            body.append(_fitted(number, cells, names))
            numbers.append(number)
    if body:
        _refuse_summary(numbers[-1], body)
    return Table(names, list(zip(*body, strict=True)) or [()] * len(names), numbers)


def _rows(text: str, separator: str) -> Iterator[Row]:
    """The rows that hold anything."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, row in enumerate(reader, 1):
            if any(cells := [cell.strip() for cell in row]):
                yield number, cells
    except csv.Error as error:
        kind = BadInputError if lines.read(1) else IncompleteError
        raise kind(f"row {number + 1} cannot be read ({error}). Check its quotes.") from None


def _separator_score(text: str, separator: str) -> int:
    """A wrong separator leaves other separators in the cells. csv.Sniffer fails on titles."""
    score = 0
    with suppress(BadInputError):
        for _, cells in islice(_rows(text, separator), _HEAD_ROWS):
            for cell in filter(None, cells):
                score += 1 if set(cell).isdisjoint(_SEPARATORS) or is_number(cell) else -1
            score += 2 * (len(cells) > 1)
    return score


def _is_spaced(text: str, separator: str) -> bool:
    """Whether spaces separate the cells: `separator` splits nothing, or is a padding tab."""
    own, spaced = _widths(text, separator), _widths(_BLANKS.sub(" ", text), " ")
    pads = separator == "\t" and len(set(own)) > len(set(spaced)) == 1
    return (median_low(own) <= 1 or pads) and median_low(spaced) > 1


def _widths(text: str, separator: str) -> list[int]:
    widths = []
    with suppress(BadInputError):
        for _, cells in islice(_rows(text, separator), _HEAD_ROWS):
            widths.append(len(_trimmed(cells) if separator == " " else cells))
    return widths or [0]


def _has_row_names(lines: list[list[str]], unambiguous: bool, expected: Collection[str]) -> bool:
    """R starts each row with a unique name, for which the header has no cell.

    Unquoted decimal commas add a cell too, so `unambiguous` says that those are ruled out.
    """
    header, *body = lines
    if body and any(fold(cell) in expected for cell in body[0]) and len(header) == 1:
        return False  # That is a title, above a header of two columns.
    longer = all(len(cells) == len(header) + 1 for cells in body) and any(c[-1] for c in body)
    return unambiguous and longer and len({cells[0] for cells in body}) == len(body)


def _split_header(
    head: list[Row], expected: Collection[str], earlier: Sequence[str]
) -> tuple[list[str], list[Row]]:
    """The column names, and the rows of data below them."""
    lines = [cells for _, cells in head]
    if earlier and set(map(fold, filter(None, earlier))).isdisjoint(map(fold, chain(*lines))):
        return list(earlier), head
    start = _header_place(lines, expected) + 1
    names = _trimmed(lines[start - 1])
    if _is_data(names, lines[: start - 1] + lines[start:], expected):
        if earlier:
            return list(earlier), head
        raise BadInputError(
            f"there is no header: row {head[start - 1][0]} holds values ({quoted(*names)}). Add a "
            f"row of names, or name the {len(names)} columns with --header A,B,C (after init, "
            "data.header)."
        )
    if len(lines) > start + 1 and _are_units(lines[start], lines[start + 1 :]):
        log.warning(
            "Left out row %d, which holds units: %s.", head[start][0], quoted(*lines[start])
        )
        start += 1
    return names, head[start:]


def _is_data(cells: list[str], others: list[list[str]], expected: Collection[str]) -> bool:
    """Whether the best candidate for the header is mostly numbers, times and values of its columns.

    Names may be numbers too, as wavelengths are, or the 0, 1, 2 that pandas gives.
    """
    others = [row for row in others if row[: len(cells)] != cells]
    values = [
        is_number(cell)
        or looks_like_time(cell)
        or any(row[at : at + 1] == [cell] for row in others)
        for at, cell in enumerate(cells)
    ]
    known = [value for cell, value in zip(cells, values, strict=True) if fold(cell) in expected]
    first = [cell for cell in cells if cell][:3]
    numbered = first in (["0", "1"], ["0", "1", "2"], ["1", "2", "3"])
    named = not all(known) or 2 * len(known) > len(cells) or numbered
    return not named and 2 * sum(values) > len(cells)


def _are_units(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row holds units: words above numeric columns, with no number, date or image."""
    if any(is_number(c) or _DATED.match(c) or c.lower().endswith(PICTURE_SUFFIXES) for c in cells):
        return False
    if set(cells) <= {"", "-"}:  # A dash stands for no unit.
        return True
    columns = zip(cells, zip(*below, strict=False), strict=False)
    present = (
        [c for c in under if not is_missing(c)] for cell, under in columns if not is_missing(cell)
    )
    return any(under and all(map(is_number, under)) for under in present)


def _header_place(head: list[list[str]], expected: Collection[str]) -> int:
    """The row with most of the expected names, or else the first row of the usual width."""
    filled = [sum(map(bool, cells)) for cells in head]
    usual = max(Counter(filled).items(), key=lambda pair: pair[::-1])[0]

    def fitness(place: int) -> tuple[bool, int, int]:
        known = len({fold(cell) for cell in head[place]}.intersection(expected))
        width = filled[place] + (not head[place][0])  # An index column has no name.
        return known > 0 and width >= usual, known, width if known else width >= usual

    return max(range(len(head)), key=fitness)


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max(place for place, cell in enumerate(cells) if cell) + 1]


def _fitted(number: int, cells: list[str], names: list[str]) -> list[str]:
    if len(cells) < len(names) or any(cells[len(names) :]):
        raise BadInputError(
            f"row {number} has {len(_trimmed(cells))} cells, but the header ({quoted(*names)}) has "
            f"{len(names)}. Mend or remove the row; a cell that holds the separator needs quotes."
        )
    return cells[: len(names)]


def _refuse_summary(number: int, body: list[list[str]]) -> None:
    word = next(filter(None, body[-1]))
    # In a full row, "average" is more likely a category.
    words = _TOTALS if all(body[-1]) else (*_TOTALS, "mean", "average")
    if fold(word).rstrip(":") in words and sum(word in cells for cells in body) == 1:
        raise BadInputError(f"row {number} is a summary ({quoted(word)}), not a sample. Remove it.")
