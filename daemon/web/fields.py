"""Reading a page's query or form."""

from collections.abc import Mapping, Sequence

from cueline.daemon.stream.validate import BadInputError

_MAX_NAME = 80


def integer(fields: Mapping[str, str], name: str, default: int) -> int:
    try:
        return int(fields.get(name, default))
    except ValueError:
        raise BadInputError(f"{name} must be a whole number, not {fields[name]!r:.40}.") from None


def numbers(fields: Mapping[str, str], name: str) -> list[float]:
    try:
        return [float(word) for word in fields.get(name, "").split()]
    except ValueError:
        raise BadInputError(f"{name} must be numbers, not {fields[name]!r:.40}.") from None


def choice(fields: Mapping[str, str], name: str, choices: Sequence[str]) -> str:
    """The first choice is the default."""
    if (value := fields.get(name, choices[0])) not in choices:
        raise BadInputError(f"{name} must be one of {', '.join(choices)}, not {value!r:.40}.")
    return value


def signature(fields: Mapping[str, str]) -> str:
    return f"{fields.get('by', '')[:_MAX_NAME].strip() or 'someone'} on the dashboard"
