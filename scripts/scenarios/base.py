"""What a scenario is, and the helpers that all of them use."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import forms
import numpy as np
from forms import Arrays

FILES = 20
"""The protocol asks for a stream in at least so many files."""
UNSCORED = -1
"""The label of a stream sample that belongs to none of the source's classes."""
Drift = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Changes each image as its context says."""


@dataclass(frozen=True)
class Scenario:
    source: Arrays
    """Empty if `init` gets none."""
    files: list[Arrays]
    """The stream, in its order of arrival. The benchmark cuts it finer, and strips `y`."""
    tests: dict[str, Arrays]
    """A name that starts with "cue" is predicted without its context."""
    options: dict[str, object] = field(default_factory=lambda: {"domain-width": 10})
    score_each_file: bool = False
    watched: int | None = None
    """A class whose own IoU is reported too."""
    form: Callable[[Path, Arrays], Path] = forms.arrays
    model: str | None = None
    """The file for `--model`, in the folder of models."""
    reference: Callable[[], Arrays] | None = None
    """Makes labelled samples under the true drift, which only the labelled reference sees."""

    def pieces(self, count: int) -> list[list[Arrays]]:
        """Each file in equal parts: `count` or more in all, if there are so many samples."""
        each = math.ceil(count / max(1, len(self.files)))
        return [_cut(file, each) for file in self.files]


Builder = Callable[[Path, np.random.Generator], Scenario]


def take(arrays: Arrays, rows: np.ndarray | slice) -> Arrays:
    return {name: values[rows] for name, values in arrays.items()}


def join(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def at(samples: Arrays, context: np.ndarray | float, drift: Drift) -> Arrays:
    contexts = np.broadcast_to(context, len(samples["x"])).astype(float)
    return {"x": drift(samples["x"], contexts), "y": samples["y"], "context": contexts}


def along(samples: Arrays, start: float, stop: float, drift: Drift) -> Arrays:
    return at(samples, np.linspace(start, stop, len(samples["x"])), drift)


def unchanged(images: np.ndarray, _contexts: np.ndarray) -> np.ndarray:
    return images


def train_and_test(data: Path, name: str) -> tuple[Arrays, Arrays]:
    file = np.load(data / f"{name}.npz")
    return {"x": file["x_train"], "y": file["y_train"]}, {"x": file["x_test"], "y": file["y_test"]}


def recorded(data: Path, name: str) -> Arrays:
    file = np.load(data / f"{name}.npz")
    return {key: file[key] for key in ("x", "y", "context")}


def _cut(file: Arrays, count: int) -> list[Arrays]:
    rows = np.arange(len(file["x"]))
    return [take(file, part) for part in np.array_split(rows, min(count, len(rows)))]
