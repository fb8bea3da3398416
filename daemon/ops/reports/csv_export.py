"""CSV export, with protection against formula injection."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any

from cueline.daemon.ops.formatting import place
from cueline.daemon.ops.outputs import head
from cueline.daemon.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@")
_FIELDS = ("version", "live", "parent", "domain", "method", "verdict", "samples", "created_at")


def write_rows(stream: IO[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_escape_formula, row) for row in rows)


def write_table(path: Path, columns: Mapping[str, Sequence[object]]) -> None:
    # Excel takes a file without a byte-order mark for its own region's encoding.
    texts = (cell for cell in chain(columns, *columns.values()) if isinstance(cell, str))
    encoding = "utf-8" if all(map(str.isascii, texts)) else "utf-8-sig"
    with path.open("w", encoding=encoding, newline="") as stream:
        write_rows(stream, chain([list(columns)], zip(*columns.values(), strict=True)))


def metrics_rows(metrics: dict[str, Any], routing: str) -> list[list[object]]:
    """A header, and a row for each version."""
    versions = metrics["versions"]
    readings = sorted({name for version in versions for name in version["label_free"]})
    domains = [f"{metrics['metric']} at {place(domain)}" for domain in metrics["probed_domains"]]
    rows = [
        [
            *(int(v[field]) if field == "live" else v[field] for field in _FIELDS),
            routing,
            *v["measures"][routing].values(),
            *v["scores"][routing],
            *map(v["label_free"].get, readings),
        ]
        for v in versions
    ]
    return [[*_FIELDS, "routing", *metrics["measures"][routing], *domains, *readings], *rows]


def is_metrics_csv(path: Path) -> bool:
    return head(path).startswith(",".join(f'"{field}"' for field in _FIELDS))


def _escape_formula(value: object) -> object:
    """A spreadsheet would evaluate a file name or label that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
