"""CSV and TSV: finding the separator and the header."""

import csv
import io
import logging
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from cueline.daemon.stream.read import images
from cueline.daemon.stream.read.numbers import is_missing, is_number
from cueline.daemon.stream.read.problems import IncompleteError, quoted
from cueline.daemon.stream.read.rules import fold
from cueline.daemon.stream.read.table import Table, limit_cells
from cueline.daemon.stream.validate import BadInputError

log = logging.getLogger(__name__)

_SEPARATORS = ",;\t|"
_HEAD_ROWS = 100
_HEAD_CHARACTERS = 2**18
_TOTALS = ("total", "totals", "grand total", "sum")

Row = tuple[int, list[str]]


def read_delimited(text: str, expected: Collection[str], earlier: Sequence[str] = ()) -> Table:
    """`expected` holds folded column names, which tell the header from titles above it.

    `earlier` is the header for rows that continue a table and so have none.
    """
    separator = max(_SEPARATORS, key=lambda each: _neatness(text[:_HEAD_CHARACTERS], each))
    limit_cells(text.count(separator) + max(text.count("\n"), text.count("\r")))
    rows = _rows(text, separator)
    if not (head := list(islice(rows, _HEAD_ROWS))):
        return Table([], [], [])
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


def _neatness(text: str, separator: str) -> int:
    """The wrong separator leaves others inside its cells. csv.Sniffer trips over titles."""
    score = 0
    with suppress(BadInputError):
        for _, cells in islice(_rows(text, separator), _HEAD_ROWS):
            for cell in filter(None, cells):
                score += 1 if set(cell).isdisjoint(_SEPARATORS) or is_number(cell) else -1
            score += 2 * (len(cells) > 1)
    return score


def _split_header(
    head: list[Row], expected: Collection[str], earlier: Sequence[str]
) -> tuple[list[str], list[Row]]:
    """The column names, and the rows of data below them."""
    lines = [cells for _, cells in head]
    if earlier and set(map(fold, filter(None, earlier))).isdisjoint(map(fold, chain(*lines))):
        return list(earlier), head
    start = _header_place(lines, expected) + 1
    names = _trimmed(lines[start - 1])
    if len(lines) > start + 1 and _are_units(lines[start], lines[start + 1 :]):
        log.warning(
            "Left out row %d, which holds units: %s.", head[start][0], quoted(*lines[start])
        )
        start += 1
    return names, head[start:]


def _are_units(cells: list[str], below: list[list[str]]) -> bool:
    """Words above columns of numbers, in a row that has no number, date or image of its own."""
    if any(is_number(c) or c[:1].isdigit() or c.lower().endswith(images.SUFFIXES) for c in cells):
        return False
    columns = zip(cells, zip(*below, strict=False), strict=False)
    present = (
        [c for c in under if not is_missing(c)] for cell, under in columns if not is_missing(cell)
    )
    return any(under and all(map(is_number, under)) for under in present)


def _header_place(head: list[list[str]], expected: Collection[str]) -> int:
    """The row with most of the expected names, or else the first that is as full as most."""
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
