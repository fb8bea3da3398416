"""Tables as CSV, in which text stays text."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

from cueline.daemon.ops.formatting import place
from cueline.daemon.ops.outputs import head
from cueline.daemon.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@")
_FACTS = ("version", "live", "parent", "domain", "method", "verdict", "samples", "created_at")


def write_rows(stream: IO[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_inert, row) for row in rows)


def metrics_rows(metrics: dict[str, Any], routing: str) -> list[list[object]]:
    """A header, and a row for each version."""
    versions = metrics["versions"]
    readings = sorted({name for version in versions for name in version["label_free"]})
    domains = [f"{metrics['metric']} at {place(domain)}" for domain in metrics["probed_domains"]]
    rows = [
        [
            *(int(v[fact]) if fact == "live" else v[fact] for fact in _FACTS),
            routing,
            *v["measures"][routing].values(),
            *v["scores"][routing],
            *map(v["label_free"].get, readings),
        ]
        for v in versions
    ]
    return [[*_FACTS, "routing", *metrics["measures"][routing], *domains, *readings], *rows]


def holds_metrics(path: Path) -> bool:
    return head(path).startswith(",".join(f'"{fact}"' for fact in _FACTS))


def _inert(value: object) -> object:
    """A spreadsheet would run a file name or label that starts as a formula does."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
