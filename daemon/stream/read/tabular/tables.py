"""Tables as samples."""

import codecs
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cueline.daemon.stream.read.errors import (
    MAX_FILE_BYTES,
    IncompleteError,
    NoRowsError,
    limit,
    quoted,
)
from cueline.daemon.stream.read.options import Reading, ReadOptions, model_inputs
from cueline.daemon.stream.read.tabular import column_roles, delimited, json_parquet
from cueline.daemon.stream.read.tabular.features import encode, learn_features
from cueline.daemon.stream.read.tabular.table import Table
from cueline.daemon.stream.validate import BadInputError
from cueline.store.layout import Feature, Layout
from cueline.store.records import Samples

_JSON_SUFFIXES = (".jsonl", ".ndjson")
_LOOSE_SUFFIXES = (".txt", ".data")
"""Such a file may be a table, or any other text."""
TEXT_SUFFIXES = (".csv", ".tsv", *_LOOSE_SUFFIXES, *_JSON_SUFFIXES)
SUFFIXES = (*TEXT_SUFFIXES, ".parquet")
UNENDED = (
    "its last line has no line end, so it may be half-written and was left out. "
    "If it is whole, add a line end"
)


def open_table(
    path: Path, options: ReadOptions, growing: bool = False, earlier: Sequence[str] = ()
) -> Table:
    """If `growing`, a last line that may be half-written is left out."""
    limit("the table", path.stat().st_size, MAX_FILE_BYTES)
    if not may_be_manifest(path) and len(options.shape or ()) == 3:
        raise BadInputError("the model takes images. If this is a manifest, name it .csv or .tsv.")
    if path.suffix.lower() not in TEXT_SUFFIXES:
        table = json_parquet.read_parquet(path)
    elif path.suffix.lower() in _JSON_SUFFIXES:
        table = json_parquet.read_json_lines(_text(path, options, growing), growing)
    else:
        text = _text(path, options, growing)
        end = max(text.rfind("\n"), text.rfind("\r")) + 1 if growing else len(text)
        names = earlier or options.data.header or ()
        table = delimited.read_delimited(text[:end], column_roles.expected_names(options), names)
        table = replace(table, unended=bool(text[end:].strip()))
    if not table.rows:
        error = NoRowsError(f"{UNENDED if table.unended else 'the table has no rows of data'}.")
        error.names = table.names
        raise error
    return table


def may_be_manifest(path: Path) -> bool:
    return path.suffix.lower() not in _LOOSE_SUFFIXES


def is_note(path: Path) -> bool:
    """Whether a file with a table's ending is prose, such as a README.txt."""
    if path.suffix.lower() not in _LOOSE_SUFFIXES:
        return False
    with path.open("rb") as file:
        start = file.read(2**16)
    words, numbers = (len(re.findall(kind, start)) for kind in (rb"[a-z] [a-z]", rb"\d+"))
    return path.name.endswith(".reason.txt") or words > numbers or not numbers


def learn_layout(table: Table, options: ReadOptions) -> Layout:
    options = replace(options, layout=column_roles.learn_roles(table, options))
    label_column(table, options)
    return replace(options.layout, features=learn_features(table, options))


def read_table(table: Table, options: ReadOptions, labelled: bool) -> Reading:
    used = features(options)
    json_parquet.refuse_renamed_keys(table, [feature.name for feature in used], not options.classes)
    samples, offsets = model_inputs(encode(table, used, options), options)
    context, kind = column_roles.read_contexts(table, options)
    y = None
    if labelled:
        y = column_roles.read_labels(table, label_column(table, options), options)
    return Reading(Samples(samples.x, context, y), kind, rows=table.rows, offsets=offsets)


def _text(path: Path, options: ReadOptions, growing: bool) -> str:
    content, encoding = path.read_bytes(), options.data.encoding
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(content, final=not growing)
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise BadInputError(
            f"line {line} is not {encoding} text. Save the file in that encoding, or set "
            "data.encoding to its own, such as cp1252 or utf-16."
        ) from None
    # Space that a copier reserved, or that a power cut left, reads as zeros.
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise IncompleteError(
            f"line {line} holds a zero byte. Remove it, or set data.encoding if this is UTF-16."
        )
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff"))


def label_column(table: Table, options: ReadOptions) -> str:
    if name := column_roles.label_column(table, options):
        table.cells(name)
        return name
    wanted = quoted(options.data.label or options.layout.label or "label")
    raise BadInputError(
        f"there is no column {wanted}. Name the labels' column with --label (after init, "
        f"data.label). {table.listing}"
    )


def features(options: ReadOptions) -> tuple[Feature, ...]:
    shape = options.shape or ()
    if len(shape) > 1 or options.task.needs_images:
        raise BadInputError("the model takes images, but this table names no image files.")
    found = options.layout.features or tuple(map(Feature, options.data.columns or ()))
    if not found:
        raise BadInputError(
            "columns are matched by name, but the source was not a table and gave none. List the "
            f"model's {shape[0]} inputs, in order, as data.columns in config.yaml."
        )
    if shape and (width := sum(feature.width for feature in found)) != shape[0]:
        raise BadInputError(
            f"the columns {quoted(*(feature.name for feature in found))} give {width} inputs, "
            f"but the model takes {shape[0]}. List its own, in order, with --columns "
            "(after init, data.columns)."
        )
    return found
