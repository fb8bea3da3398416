"""Text for messages."""

import re

_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control characters, line separators, bidirectional overrides and isolates, and surrogates."""


def printable(text: str) -> str:
    """One line without terminal control codes or characters that reorder the text around it."""
    return _UNSAFE.sub("?", text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def printable_json(text: str) -> str:
    """The same JSON value, with escapes for the unsafe characters that JSON allows unescaped."""
    return _UNSAFE.sub(lambda m: m[0] if m[0] == "\n" else f"\\u{ord(m[0]):04x}", text)


def amount(size: float) -> str:
    """A size in bytes, formatted as MiB or GiB."""
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"
