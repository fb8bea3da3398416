"""The webhook's body. Slack, Discord and Google Chat accept it, and it triggers no mention."""

import html
import re
from typing import Any

from cueline.daemon.text import printable

_GOOGLE_CHAT = re.compile(r"https?://[^?]+/v1/spaces/[^/?]+/messages(\?.*)?")
_MAX_UNITS = 2_000
"""Discord's limit, the lowest of the three. It is applied to UTF-16 units, the stricter count."""


def body_for(url: str, report: dict[str, Any], text: str) -> dict[str, Any]:
    """Slack and Discord ignore unknown fields, so one body serves them and other receivers."""
    text = _shortened(printable(text))
    if _GOOGLE_CHAT.fullmatch(url):
        # Google Chat refuses unknown fields, and cannot escape a mention such as <users/all>.
        return {"text": text.replace("<", "‹").replace(">", "›")}
    slack = {"text": html.escape(text, quote=False)}  # Else <!everyone> would be a mention.
    discord = {"content": text, "allowed_mentions": {"parse": []}}
    return report | slack | discord


def _shortened(text: str) -> str:
    encoded = text.encode("utf-16-le")
    if len(encoded) <= 2 * _MAX_UNITS:
        return text
    return encoded[: 2 * (_MAX_UNITS - 1)].decode("utf-16-le", errors="ignore") + "…"
