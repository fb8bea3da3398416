"""Which columns of a table or manifest hold the label and the context."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cueline.daemon.stream.read import times
from cueline.daemon.stream.read.contexts import Clock
from cueline.daemon.stream.read.errors import CellError, quoted
from cueline.daemon.stream.read.labels import labels
from cueline.daemon.stream.read.options import ReadOptions, fold
from cueline.daemon.stream.read.tabular.table import Table
from cueline.daemon.stream.validate import BadInputError
from cueline.store.layout import ContextKind, Layout

log = logging.getLogger(__name__)

LABEL_NAMES = ("label", "class", "target")
TIME_NAMES = ("timestamp", "datetime", "date time", "date_time", "date/time", "date", "time")
_SPREADSHEET_DAYS = (30_000, 60_000)


def expected_names(options: ReadOptions) -> set[str]:
    """Names that mark a row as the header."""
    layout, data = options.layout, options.data
    names = (
        *(feature.name for feature in layout.features),
        *(data.columns or ()),
        *layout.context,
        *(() if options.ignores_context else (data.context or "").split("+")),
        *(layout.label, data.label, *LABEL_NAMES, "y", "context", *TIME_NAMES),
        *("file", "filename", "image", "id"),
    )
    return {fold(name) for name in names if name}


def label_column(table: Table, options: ReadOptions) -> str | None:
    for name in (options.data.label, options.layout.label):
        if name and table.has(name):
            return name
    if options.data.label and not options.classes:
        return options.data.label  # The caller then reports a mistyped --label.
    fallback = [] if table.has("x") else ["y"]  # Next to an x, a y is a coordinate.
    return _only(_among(table, options, LABEL_NAMES) or _among(table, options, fallback), "label")


def context_columns(table: Table, options: ReadOptions) -> tuple[str, ...]:
    if options.ignores_context:
        return ()
    for names in (_named_context(table, options), options.layout.context):
        if names and all(map(table.has, names)):
            return names
    found = _among(table, options, ["context"]) or _among(table, options, TIME_NAMES)
    if sorted(map(fold, found)) == ["date", "time"]:
        return tuple(sorted(found, key=fold))
    return (name,) if (name := _only(found, "context")) else ()


def read_labels(table: Table, name: str, options: ReadOptions) -> np.ndarray:
    with table.at(name):
        return labels(table.cells(name), options.classes)


def read_contexts(
    table: Table, options: ReadOptions
) -> tuple[np.ndarray | None, ContextKind | None]:
    if not (names := context_columns(table, options)):
        return None, None
    clock = Clock(options)
    with table.at("+".join(names)):
        values, kind = clock.read(_joined(table, names), lambda: table.usual_mark(options))
        if fold(names[0]) in table.durations:
            values = values / clock.unit
        dated = fold(names[0]) in TIME_NAMES and kind == "numbers" and clock.cyclic
        if dated and _SPREADSHEET_DAYS[0] < values.min() <= values.max() < _SPREADSHEET_DAYS[1]:
            raise CellError(
                f"{values[0]:g} looks like a spreadsheet's count of days. Format the column as "
                "dates and save it again, or rename it if it holds no dates."
            )
    return values, kind


def learn_roles(table: Table, options: ReadOptions) -> Layout:
    """The layout, with what the source's table shows of its label, context and spelling."""
    context = context_columns(table, options)
    if not options.ignores_context:
        context = _named_context(table, options) or context
        if not context:
            _refuse_unnamed_times(table, options)
            log.warning("No column is taken for the context. If one is, name it with --context.")
    return replace(
        options.layout,
        label=label_column(table, options),
        context=context,
        date_order=times.date_order(_joined(table, context)),
        decimal=None if table.typed else table.mark,
    )


def _named_context(table: Table, options: ReadOptions) -> tuple[str, ...]:
    if not (name := options.data.context):
        return ()
    return (name,) if table.has(name) else tuple(part.strip() for part in name.split("+"))


def _joined(table: Table, names: Sequence[str]) -> list[str]:
    rows = zip(*map(table.cells, names), strict=True)
    return [" ".join(parts) if all(parts) else "" for parts in rows]


def _among(table: Table, options: ReadOptions, obvious: Sequence[str]) -> list[str]:
    features = [feature.name for feature in options.layout.features] or options.data.columns or ()
    free = set(obvious) - set(map(fold, features))
    return [name for name in table.names if fold(name) in free]


def _only(found: list[str], role: str) -> str | None:
    if len(found) > 1:
        raise BadInputError(
            f"any of the columns {quoted(*found)} could be the {role}. "
            f"Name one with --{role} (after init, data.{role})."
        )
    return found[0] if found else None


def _refuse_unnamed_times(table: Table, options: ReadOptions) -> None:
    """Without this, the samples would silently be ordered by arrival."""
    for name, cells in zip(table.names, table.columns, strict=True):
        if name and name != options.data.label and times.looks_like_time(cells[0]):
            raise BadInputError(
                f"column {quoted(name)} holds times. Give --context {quoted(name)} if they order "
                f"the drift, or else another column or --context none. {table.listing}"
            )
