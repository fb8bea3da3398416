"""The addresses of cameras and brokers. They may hold passwords, so only `name` is ever shown."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import SplitResult, quote, unquote, urlsplit

from cueline.store.errors import CuelineError

MQTT_SCHEMES = ("mqtt", "mqtts")
SCHEMES = ("rtsp", *MQTT_SCHEMES)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_TOPIC_FILTER = re.compile(r"(([^/+#]*|\+)/)*([^/+#]*|\+|#)")


@dataclass(frozen=True)
class Address:
    text: str = field(repr=False)
    """As it was written, where ${NAME} stands for an environment variable."""

    @property
    def scheme(self) -> str:
        return _split(self.text).scheme

    @property
    def name(self) -> str:
        """Some cameras take their password as key=value in the path or query, so those go too."""
        parts = _split(self.text)
        path = re.sub("[^/]*=.*", "…", parts.path) if parts.scheme == "rtsp" else parts.path
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"

    @property
    def topic(self) -> str:
        return unquote(_split(self.text).path[1:])

    def resolved(self) -> SplitResult:
        """With the variables filled in."""
        return _split(_VARIABLE.sub(_value, self.text))

    def check(self, schemes: Sequence[str]) -> None:
        """Raises a ValueError that quotes no part of the address."""
        try:
            parts = _split(self.text)
            is_sound = parts.scheme in schemes and parts.hostname and parts.port != 0
        except ValueError:
            is_sound = False
        # An unescaped / or ? in a password would put the rest of it into the path or query.
        if not is_sound or "@" in parts.path + parts.query or not self.text.isprintable():
            starts = " or ".join(f"{scheme}://" for scheme in schemes)
            raise ValueError(
                f"Give an address that starts with {starts}, and goes on as "
                "USER:${VARIABLE}@HOST:PORT/PATH. In a password, write / as %2F and ? as %3F"
            )
        has_topic = self.topic and _TOPIC_FILTER.fullmatch(self.topic) and not parts.query
        if parts.scheme in MQTT_SCHEMES and not has_topic:
            raise ValueError("End the address with a topic, such as mqtt://HOST/plant/+/readings")


def names(texts: Sequence[str]) -> list[str]:
    """A name for each address. Those that differ only in their hidden parts are numbered."""
    plain = [Address(text).name for text in texts]
    counts = (plain[: place + 1].count(name) for place, name in enumerate(plain))
    return [name + f" ({n})" * (n > 1) for name, n in zip(plain, counts, strict=True)]


def _split(text: str) -> SplitResult:
    return urlsplit(text, allow_fragments=False)  # To MQTT, # is a wildcard.


def _value(variable: re.Match[str]) -> str:
    if (value := os.environ.get(variable[1])) is None:
        raise CuelineError(f"The environment variable {variable[1]} is not set.")
    return quote(value, safe="")
