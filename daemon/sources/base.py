"""What every source gives."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol

import numpy as np

from cueline.daemon.settings import DataSettings
from cueline.daemon.stream import files
from cueline.store.manifest import Spec
from cueline.store.records import Samples

BATCH = 16
"""This many messages are stored at once. A broker may send only 20 before it waits for a reply."""
MAX_WAITING = 1_000
"""The most messages that are received, but not yet stored."""


@dataclass(frozen=True)
class Message:
    """A frame or an MQTT message. It has either samples or a problem."""

    samples: Samples | None
    received: datetime
    problem: str = ""
    content: bytes = b""
    topic: str | None = None
    key: bytes = b""
    """Equal samples count separately if their keys differ."""
    delivery: str | None = None
    """It is the same when the sender repeats a message that was not acknowledged."""
    is_redelivery: bool = False
    acknowledge: Callable[[], None] = lambda: None

    @property
    def size(self) -> int:
        return len(self.content) + (self.samples.x.nbytes if self.samples else 0)


class Source(Protocol):
    can_wait: bool
    """Whether the sender keeps what cannot be taken yet. Otherwise that is dropped."""

    def read(self) -> Generator[Message | None]:
        """Connect, and yield until the connection fails, which raises a CuelineError or OSError.

        It yields None at least every few seconds while it is connected and has nothing.
        """


def now() -> datetime:
    return datetime.now(UTC)


def as_context(moment: datetime, count: int, spec: Spec, data: DataSettings) -> np.ndarray:
    return files.decode_contexts([moment.isoformat()], spec, data).repeat(count)
