"""What `init` found when it tried the adaptation methods on the labelled source."""

from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Comparison:
    """One method against the frozen model, in one trial and by one metric. Scores are 0 to 1."""

    method: str
    trial: str
    metric: str
    frozen: float
    adapted: float
    error: float
    """The standard error of the difference."""

    @property
    def gain(self) -> float:
        return self.adapted - self.frozen


@dataclass(frozen=True)
class Rehearsal:
    samples: int
    """How many source samples were scored, with their labels hidden from the methods."""
    comparisons: tuple[Comparison, ...]
    methods: tuple[str, ...]
    """The methods that suit the problem, best first."""
    verdicts: dict[str, str]
    """For each method that was tried, why it suits or does not, with the figures that decided."""
    doubt: str | None
    """Why it is not enough here that a method did no harm, if it is not."""

    def summary(self) -> str:
        sentences = [f"With {method}, {why}." for method, why in self.verdicts.items()]
        return " ".join(filter(None, [*sentences, self.doubt]))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        fields["comparisons"] = tuple(Comparison(**each) for each in fields["comparisons"])
        fields["methods"] = tuple(fields["methods"])
        return cls(**fields)
