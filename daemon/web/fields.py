"""Reading a page's query or form."""

import math
from collections.abc import Mapping, Sequence

from cueline.daemon.stream.validate import BadInputError


def number(fields: Mapping[str, str], name: str) -> float | None:
    try:
        value = float(fields[name]) if name in fields else None
    except ValueError:
        value = math.nan
    if value is not None and not math.isfinite(value):
        raise BadInputError(f"{name} must be a number, not {fields[name]!r:.40}.")
    return value


def whole(fields: Mapping[str, str], name: str, default: int) -> int:
    if (value := number(fields, name)) is not None and not value.is_integer():
        raise BadInputError(f"{name} must be a whole number, not {value:g}.")
    return default if value is None else int(value)


def choice(fields: Mapping[str, str], name: str, choices: Sequence[str]) -> str:
    """The first choice is the default."""
    if (value := fields.get(name, choices[0])) not in choices:
        raise BadInputError(f"{name} must be one of {', '.join(choices)}, not {value!r:.40}.")
    return value
