"""Text as the database keeps it."""

import re

_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """Replace NUL, which PostgreSQL refuses, and surrogates, which every database refuses."""
    return _UNSTORABLE.sub("?", text)
