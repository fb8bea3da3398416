"""Tables whose values have types: JSON objects and Parquet."""

import io
import json
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from cueline.daemon.stream.read.errors import MAX_FILE_BYTES, decoding, limit, quoted
from cueline.daemon.stream.read.options import fold
from cueline.daemon.stream.read.tabular.table import NESTED, Table, limit_cells
from cueline.daemon.stream.validate import BadInputError

_MAX_UNPACKED = 4 * MAX_FILE_BYTES
_MAX_CELLS_PER_VALUE, _FEW_CELLS = 100, 100_000
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def from_objects(objects: Sequence[Any], rows: list[int]) -> Table:
    """A key that an object lacks is a missing value."""
    layouts: dict[tuple[str, ...], int] = {}
    for row, entry in zip(rows, objects, strict=True):
        if not isinstance(entry, Mapping):
            raise BadInputError(f'row {row} is not an object, such as {{"speed": 1.5}}.')
        layouts.setdefault(tuple(entry), row)
    spellings: dict[str, list[str]] = {}
    for name in (names := dict.fromkeys(chain.from_iterable(layouts))):
        spellings.setdefault(fold(name), []).append(name)
    if len(names) * len(objects) > max(_MAX_CELLS_PER_VALUE * sum(map(len, objects)), _FEW_CELLS):
        raise BadInputError(
            f"the {len(objects):,} rows have {len(names):,} different keys, and each has few of "
            "them. Give all rows the same keys, one for each column."
        )
    limit_cells(len(names) * len(objects))
    groups = [group for alike in spellings.values() for group in _same_column(alike, objects)]
    columns = [[""] * len(objects) for _ in groups]
    column_of = {key: cells for group, cells in zip(groups, columns, strict=True) for key in group}
    for index, entry in enumerate(objects):
        for key, value in entry.items():
            column_of[key][index] = _text(value)
    keys: dict[frozenset[str], int] = {}
    for layout, row in layouts.items():
        keys.setdefault(frozenset(map(fold, layout)), row)
    return Table([group[0] for group in groups], columns, rows, typed=True, keys=keys)


def require_keys(table: Table, names: Sequence[str]) -> None:
    """Require every name in every row, or a misspelt key would count as a missing value."""
    for keys, row in table.keys.items():
        if absent := [name for name in names if fold(name) not in keys]:
            raise BadInputError(f"row {row} lacks {quoted(*absent)}. Give null for no value.")


def refuse_renamed_keys(table: Table, features: Sequence[str], is_source: bool) -> None:
    """A file may omit the keys of missing values, but not have another key in their place."""
    for name in features:
        lacking = [keys for keys in table.keys if fold(name) not in keys]
        if not 0 < len(lacking) < len(table.keys):
            continue
        others = frozenset().union(*(keys for keys in table.keys if fold(name) in keys))
        # In a source the new key is a feature too, so it must take the old one's place throughout.
        new = frozenset.intersection(*lacking) if is_source else frozenset.union(*lacking)
        new = new.difference(others, () if is_source else map(fold, features))
        for keys in (keys for keys in lacking if keys & new):
            raise BadInputError(
                f"row {table.keys[keys]} lacks {quoted(name)}, and has "
                f"{quoted(*sorted(keys & new))} instead. Name the key alike in all rows, "
                "or give null for no value."
            )


def read_json_lines(text: str, growing: bool) -> Table:
    objects, rows, unended = [], [], False
    for row, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            objects.append(json.loads(line))
            rows.append(row)
        except (ValueError, RecursionError) as error:
            if not (unended := growing and not line.endswith("\n")):
                raise BadInputError(
                    f"row {row} is not JSON ({getattr(error, 'msg', error)}). "
                    "Give one whole object on each line, and nothing else."
                ) from None
    return replace(from_objects(objects, rows), unended=unended)


def read_parquet(path: Path) -> Table:
    # Given a name, pyarrow would also take a URL or a folder.
    with path.open("rb") as file, decoding(file.read(4), [b"PAR1"], "Parquet"):
        return _parquet_table(file)


def _parquet_table(file: io.BufferedReader) -> Table:
    import pyarrow as pa
    from pyarrow import parquet

    about = parquet.read_metadata(file)
    groups = [about.row_group(i) for i in range(about.num_row_groups)]
    limit("unpacked, the table", sum(group.total_byte_size for group in groups), _MAX_UNPACKED)
    limit_cells(sum(g.column(i).num_values for g in groups for i in range(g.num_columns)))
    # As dictionaries, a long text that is repeated in every row is unpacked once.
    table = parquet.ParquetFile(file, read_dictionary=about.schema.names).read(use_threads=False)
    # By convention INT96 times are in UTC, but their type names no zone.
    in_utc = {column.path for column in about.schema if column.physical_type == "INT96"}
    columns = []
    for field, column in zip(table.schema, table.columns, strict=True):
        values = column.cast(pa.timestamp("ns", "UTC")) if field.name in in_utc else column
        columns.append([cell for chunk in values.chunks for cell in _parquet_cells(chunk)])
    durations = {fold(field.name) for field in table.schema if pa.types.is_duration(field.type)}
    names = [name.strip() for name in table.column_names]
    rows = list(range(1, table.num_rows + 1))
    return Table(names, columns, rows, typed=True, durations=durations)


def _parquet_cells(values: Any) -> list[str]:
    import pyarrow as pa

    if pa.types.is_dictionary(values.type):
        texts = _parquet_cells(values.dictionary)
        return ["" if index is None else texts[index] for index in values.indices.to_pylist()]
    if pa.types.is_nested(values.type):
        return [NESTED] * len(values)
    if pa.types.is_duration(values.type):
        counts, per_second = values.cast(pa.int64()).to_pylist(), _PER_SECOND[values.type.unit]
        return ["" if count is None else str(count / per_second) for count in counts]
    if pa.types.is_temporal(values.type):  # Python's own types cannot hold nanoseconds.
        values = values.cast(pa.string())
    return [_text(value) for value in values.to_pylist()]


def _same_column(alike: list[str], objects: Sequence[Any]) -> list[list[str]]:
    """Keys that differ only in case are one column, unless an object holds two of them."""
    apart = len(alike) > 1 and any(sum(key in entry for key in alike) > 1 for entry in objects)
    return [[key] for key in alike] if apart else [alike]


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list | dict):
        return NESTED
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return unicodedata.normalize("NFC", str(value)).strip()
