"""What one model makes of stored samples. The last look is kept, as the next mostly repeats it."""

import numpy as np

from cueline.daemon.learn.cache import InputCache
from cueline.daemon.learn.seen import Seen
from cueline.daemon.learn.student import Student


class Sight:
    def __init__(self, student: Student, inputs: InputCache) -> None:
        self._student = student
        self._inputs = inputs
        self._last: tuple[str, np.ndarray, Seen] | None = None

    def __call__(self, model: str, *groups: np.ndarray) -> list[Seen]:
        """A view of each group of ids. `model` is the key of the weights that are loaded."""
        ids = np.concatenate(groups)
        wanted = np.unique(ids)
        parts = []
        if self._last and self._last[0] == model:
            kept = np.isin(self._last[1], wanted)
            parts.append((self._last[1][kept], self._last[2][kept]))
            wanted = np.setdiff1d(wanted, self._last[1], assume_unique=True)
        parts.append((wanted, self._student.observe(self._inputs[wanted])))
        known, seen = (
            np.concatenate([part[0] for part in parts]),
            Seen.join(*(part[1] for part in parts)),
        )
        self._last, order = (model, known, seen), np.argsort(known)
        return [seen[order[np.searchsorted(known, group, sorter=order)]] for group in groups]
