"""A table's feature columns: choosing them from the source, and turning them into numbers."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from cueline.daemon.measure.outliers import in_long_run, missing_codes
from cueline.daemon.stream.read.errors import CellError, limit, quoted
from cueline.daemon.stream.read.numbers import is_missing, is_number, numbers
from cueline.daemon.stream.read.options import ReadOptions, fold
from cueline.daemon.stream.read.tabular.column_roles import TIME_NAMES
from cueline.daemon.stream.read.tabular.table import NESTED, Table
from cueline.daemon.stream.read.times import looks_like_time
from cueline.daemon.stream.validate import MAX_INPUT, BadInputError
from cueline.store.layout import Feature

log = logging.getLogger(__name__)

_IDENTIFIER = re.compile(r"|#|id|uuid|index|idx|row|unnamed: \d+|__index_level_\d+__|.*[_ ]id")
_TRUTHS = (("false", "no", "off", "0"), ("true", "yes", "on", "1"))
_MAX_CATEGORIES = 100
_FEW = 5
_SAMPLED = 1_000


def learn_features(table: Table, options: ReadOptions) -> tuple[Feature, ...]:
    """Choose the source's features. `options.layout` must already name the label and context."""
    label, chosen = fold(options.layout.label or ""), options.data.columns
    if label in map(fold, chosen or ()):
        raise BadInputError(f"{quoted(label)} is the label, so take it out of --columns.")
    for name in options.data.categories:
        table.cells(name)  # This raises for a mistyped name.
    if not (names := chosen or _usable(table, options)):
        raise BadInputError(f"no column is left to learn from. {table.listing}")
    return tuple(_learn(table, name, options) for name in names)


def encode(table: Table, features: Sequence[Feature], options: ReadOptions) -> np.ndarray:
    """The table as a float64 matrix in raw units, with categories one-hot encoded."""
    if absent := [feature.name for feature in features if not table.has(feature.name)]:
        raise BadInputError(f"the model needs the columns {quoted(*absent)}. {table.listing}")
    limit("as numbers, the table", 4 * len(table.rows) * sum(f.width for f in features))
    parts = [
        _one_hot(table, feature) if feature.categories else _filled(table, feature, options)
        for feature in features
    ]
    return np.column_stack(parts)


def _usable(table: Table, options: ReadOptions) -> list[str]:
    taken = {fold(name) for name in (options.layout.label, *options.layout.context) if name}
    usable = []
    for name, cells in zip(table.names, table.columns, strict=True):
        if fold(name) in taken:
            continue
        if not _declared_category(name, options) and (flaw := _flaw(name, cells)):
            log.warning("Left out column %s: %s. --columns overrules this.", quoted(name), flaw)
        else:
            usable.append(name)
    return usable


def _flaw(name: str, cells: Sequence[str]) -> str | None:
    """Why a model should not learn from this column."""
    if not (present := [cell for cell in cells if not is_missing(cell)]):
        return "it is empty"
    if _IDENTIFIER.fullmatch(fold(name)) or _counts_rows(cells):
        return "it numbers or names the rows"
    if fold(name) in TIME_NAMES or looks_like_time(present[0]):
        return "it holds times"
    if present[0] == NESTED:
        return "it holds lists or objects"
    most = min(max(len(present) // 2, _FEW), _MAX_CATEGORIES)
    if not _numeric(present) and len(set(present)) > most:
        return f"its texts, such as {quoted(present[0])}, seldom repeat"
    return None


def _counts_rows(cells: Sequence[str]) -> bool:
    if len(cells) < _FEW or not re.fullmatch(r"[0-9]{1,18}", cells[0]):
        return False
    return all(
        cell.lstrip("0") == str(n).lstrip("0") for n, cell in enumerate(cells, int(cells[0]))
    )


def _numeric(cells: Sequence[str]) -> bool:
    """Decide by majority, so that a typo is reported and does not make the column categorical."""
    present = [cell for cell in cells if not is_missing(cell)]
    some = present[:: len(present) // _SAMPLED + 1]
    return 2 * sum(map(is_number, some)) >= len(some)


def _declared_category(name: str, options: ReadOptions) -> bool:
    return fold(name) in map(fold, options.data.categories)


def _learn(table: Table, name: str, options: ReadOptions) -> Feature:
    cells = table.cells(name)
    if _numeric(cells) and not _declared_category(name, options):
        values = _numbers(table, name, options)
        codes = missing_codes(values)
        if not (present := values[~np.isnan(values) & ~codes]).size:
            return Feature(name)
        extent = float(present.min()), float(present.max())
        return Feature(name, (), _fill(present), extent, tuple(np.unique(values[codes]).tolist()))
    categories = sorted({_category(cell) for cell in set(cells)} - {""})
    if not 0 < len(categories) <= _MAX_CATEGORIES or NESTED in categories:
        raise BadInputError(
            f"column {quoted(name)} holds neither numbers nor 1 to {_MAX_CATEGORIES} "
            f"categories, but values such as {quoted(cells[0])}. Leave it out with --columns."
        )
    return Feature(name, tuple(categories))


def _fill(present: np.ndarray) -> float:
    """The median, or the next float32 if real values equal it, so filled cells stay distinct."""
    median, span = float(np.median(present)), float(np.ptp(present))
    if np.count_nonzero(present == median) <= 1:
        return median
    return median + min(float(np.spacing(np.float32(max(abs(median), span)))), span / 32)


def _category(cell: str) -> str:
    """A missing value in a column of codes makes pandas write 3 as 3.0."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", fold(cell))


def _synonyms(word: str) -> tuple[str, ...]:
    """All spellings of the same truth value, if the word is one."""
    return next((words for words in _TRUTHS if word in words), ())


def _numbers(table: Table, name: str, options: ReadOptions, is_flag: bool = False) -> np.ndarray:
    cells = table.cells(name)
    if is_flag:
        digits = {word: words[-1] for words in _TRUTHS for word in words}
        cells = [digits.get(cell.lower(), cell) for cell in cells]
    with table.at(name):
        values = numbers(cells, lambda: table.usual_mark(options))
        if (huge := (np.abs(values) > MAX_INPUT).nonzero()[0]).size:
            raise CellError(f"{quoted(cells[huge[0]])} is too large. Correct or empty it.", huge[0])
    return values


def _filled(table: Table, feature: Feature, options: ReadOptions) -> np.ndarray:
    values = _numbers(table, feature.name, options, is_flag=feature.extent == (0, 1))
    values[_codes(table, feature, values, options)] = np.nan
    if (gaps := np.isnan(values).nonzero()[0]).size:
        with table.at(feature.name):
            if feature.fill is None:
                raise CellError(
                    "the number is missing, and the source gave no median to put in its place. "
                    "Fill it in, or remove the row.",
                    gaps[0],
                )
        if len(gaps) == len(values) > 1 or in_long_run(np.isnan(values)).any():
            log.warning(
                "Column %s is empty in %d of %d rows, which get the source's median.",
                *(quoted(feature.name), len(gaps), len(values)),
            )
        values[gaps] = feature.fill
    return values


def _codes(table: Table, feature: Feature, values: np.ndarray, options: ReadOptions) -> np.ndarray:
    """The rows whose number stands for a missing value."""
    known = feature.extent or (() if feature.fill is None else (feature.fill,))
    if not (rows := missing_codes(values, known).nonzero()[0]).size:
        return rows
    cells = table.cells(feature.name)
    usual = [code for each in options.layout.features for code in each.codes]
    if options.predicting and (new := rows[~np.isin(values[rows], usual)]).size:
        with table.at(feature.name):
            raise CellError(
                f"{quoted(cells[new[0]])} looks like a code for a missing value, and the source "
                "had no such code. Empty the cell to use the source's median, or remove the row.",
                new[0],
            )
    log.warning(
        "Column %s holds %s (first in row %d, %d in all). It counts as missing.",
        *(quoted(feature.name), quoted(cells[rows[0]]), table.rows[rows[0]], len(rows)),
    )
    return rows


def _one_hot(table: Table, feature: Feature) -> np.ndarray:
    cells, places = table.cells(feature.name), {c: i for i, c in enumerate(feature.categories)}
    if all(_synonyms(category) for category in places if not is_missing(category)):
        places = {word: places[c] for c in places for word in _synonyms(c)} | places
    place = {cell: places.get(_category(cell), -1) for cell in dict.fromkeys(cells)}
    if unseen := [cell for cell in place if place[cell] < 0 and not is_missing(cell)]:
        log.warning(
            "Column %s holds %s (first in row %d), which the source did not. It counts as missing.",
            *(quoted(feature.name), quoted(*unseen), table.rows[cells.index(unseen[0])]),
        )
    indices = np.array([place[cell] for cell in cells])
    return (indices[:, None] == np.arange(feature.width)).astype(np.float32)
