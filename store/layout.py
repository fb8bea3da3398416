"""How files become model input. `init` derives this from the source, and it never changes."""

from dataclasses import dataclass
from typing import Any, Literal, Self

ContextKind = Literal["numbers", "times"]
SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}


@dataclass(frozen=True)
class Feature:
    """A table's column: one input of the model, or one for each of its categories."""

    name: str
    categories: tuple[str, ...] = ()
    fill: float | None = None
    """The value that replaces a missing number; None if there was no source to take it from."""
    extent: tuple[float, ...] = ()
    """The source's lowest and highest number, if they were recorded."""
    codes: tuple[float, ...] = ()
    """The numbers, such as -9999, that stood for a missing value in the source."""

    @property
    def width(self) -> int:
        return len(self.inputs)

    @property
    def inputs(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories] or [self.name]


@dataclass(frozen=True)
class Layout:
    features: tuple[Feature, ...] = ()
    label: str | None = None
    context: tuple[str, ...] = ()
    """The context's column, or a date's and a time's."""
    context_kind: ContextKind | None = None
    """None if the source has no contexts, or only the context 0."""
    time_zone: str | None = None
    time_unit: str | None = None
    bit_depth: int | None = None
    date_order: str | None = None
    """How the source wrote dates, for files that are too short to show it."""
    decimal: str | None = None
    """The source's decimal mark, for files that do not show their own."""
    offsets: tuple[float, ...] = ()
    """The value subtracted from each input so that float32 resolves it. Nearly always empty."""
    categories: tuple[tuple[str, int], ...] = ()
    """The names and ids of the categories in a COCO source, which COCO results must use too."""

    @property
    def inputs(self) -> list[str]:
        return [name for feature in self.features for name in feature.inputs]

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        features = tuple(Feature(**_with_tuples(entry)) for entry in fields.get("features", ()))
        categories = tuple(map(tuple, fields.get("categories", ())))
        return cls(**_with_tuples(fields | {"features": features, "categories": categories}))


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()
    }
