"""Tables whose values have types: JSON objects and Parquet."""

import io
import json
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cueline.daemon.stream.read.problems import MOST_FILE_BYTES, limit, quoted, unreadable
from cueline.daemon.stream.read.rules import fold
from cueline.daemon.stream.read.table import NESTED, Table, limit_cells
from cueline.daemon.stream.validate import BadInputError

_MOST_UNPACKED = 4 * MOST_FILE_BYTES


def from_objects(objects: Sequence[Any], rows: list[int]) -> Table:
    """A key that an object lacks is a missing value."""
    names: dict[str, str] = {}
    for row, entry in zip(rows, objects, strict=True):
        if not isinstance(entry, Mapping):
            raise BadInputError(f'row {row} is not an object, such as {{"speed": 1.5}}.')
        names |= dict.fromkeys(entry, "")
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(fold(name), []).append(name)
    limit_cells(len(names) * len(objects))
    groups = [group for alike in spellings.values() for group in _same_column(alike, objects)]
    columns = [[_text(_value(entry, group)) for entry in objects] for group in groups]
    return Table([group[0] for group in groups], columns, rows, typed=True)


def require_keys(objects: Sequence[Mapping[str, Any]], names: Sequence[str]) -> None:
    """Else a misspelt key would pass for a missing value."""
    every = [tuple(entry) for entry in objects]
    for keys in dict.fromkeys(every):
        present = set(map(fold, keys))
        if absent := [name for name in names if fold(name) not in present]:
            row = every.index(keys) + 1
            raise BadInputError(f"row {row} lacks {quoted(*absent)}. Give null for no value.")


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
    with path.open("rb") as file:  # Given a name, pyarrow would also take a URL or a folder.
        start = file.read(4)
        try:
            return _parquet_table(file)
        except BadInputError:
            raise
        except Exception as error:  # Damage comes out of pyarrow as many types.
            raise unreadable(start, [b"PAR1"], "Parquet", error) from None


def _parquet_table(file: io.BufferedReader) -> Table:
    from pyarrow import parquet

    about = parquet.read_metadata(file)
    groups = [about.row_group(i) for i in range(about.num_row_groups)]
    limit("unpacked, the table", sum(group.total_byte_size for group in groups), _MOST_UNPACKED)
    limit_cells(sum(g.column(i).num_values for g in groups for i in range(g.num_columns)))
    # As dictionaries, a long text that is repeated in every row is unpacked once.
    table = parquet.ParquetFile(file, read_dictionary=about.schema.names).read(use_threads=False)
    columns = [
        [cell for chunk in column.chunks for cell in _parquet_cells(chunk)]
        for column in table.columns
    ]
    names = [name.strip() for name in table.column_names]
    return Table(names, columns, list(range(1, table.num_rows + 1)), typed=True)


def _parquet_cells(values: Any) -> list[str]:
    import pyarrow as pa

    if pa.types.is_dictionary(values.type):
        texts = _parquet_cells(values.dictionary)
        return ["" if index is None else texts[index] for index in values.indices.to_pylist()]
    if pa.types.is_nested(values.type):
        return [NESTED] * len(values)
    if pa.types.is_temporal(values.type):  # Python's own types cannot hold nanoseconds.
        values = values.cast(pa.string())
    return [_text(value) for value in values.to_pylist()]


def _same_column(alike: list[str], objects: Sequence[Any]) -> list[list[str]]:
    """Keys that differ only in case are one column, unless an object holds two of them."""
    apart = len(alike) > 1 and any(sum(key in entry for key in alike) > 1 for entry in objects)
    return [[key] for key in alike] if apart else [alike]


def _value(entry: Mapping[str, Any], keys: list[str]) -> Any:
    return next((entry[key] for key in keys if key in entry), None)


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
