"""Text as the database keeps it."""

import re

_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """PostgreSQL takes no NUL, and no database the surrogates that stand for undecodable bytes."""
    return _UNSTORABLE.sub("?", text)
