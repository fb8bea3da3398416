"""What every reader is given, and what it returns."""

import unicodedata
from dataclasses import dataclass
from typing import Self

from cueline.daemon.settings import DataSettings
from cueline.store.layout import ContextKind, Layout
from cueline.store.manifest import Spec
from cueline.store.records import Samples


@dataclass(frozen=True)
class Rules:
    layout: Layout
    data: DataSettings
    period: float | None
    shape: tuple[int, ...] | None = None
    """None while the source is free to decide it."""
    segment: bool = False
    classes: tuple[int | str, ...] = ()

    @classmethod
    def of(cls, spec: Spec, data: DataSettings) -> Self:
        segment = spec.task == "segment"
        return cls(spec.layout, data, spec.period, spec.shape, segment, spec.classes)

    @property
    def ignores_context(self) -> bool:
        return fold(self.data.context or "") == "none"


@dataclass(frozen=True)
class Reading:
    samples: Samples
    context_kind: ContextKind | None = None
    files: list[str] | None = None
    """Each sample's image, within its folder."""
    rows: list[int] | None = None
    """Each sample's row in its table."""


def fold(text: str) -> str:
    """The form in which names are compared: blind to case, spacing and how accents are stored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
