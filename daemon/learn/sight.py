"""What one model makes of stored samples. The last look is kept, as the next mostly repeats it."""

import numpy as np

from cueline.daemon.learn.cache import InputCache
from cueline.daemon.learn.fronts import Fronts
from cueline.daemon.learn.seen import Seen
from cueline.daemon.learn.student import Student
from cueline.store.manifest import Answerer, Domain


class Sight:
    def __init__(self, student: Student, inputs: InputCache, fronts: Fronts) -> None:
        self._fronts = fronts
        self._student = student
        self._inputs = inputs
        self._last: tuple[Answerer, np.ndarray, Seen] | None = None

    def __call__(self, domain: Domain, *groups: np.ndarray) -> list[Seen]:
        """A view of each group of ids, after any front stage. The domain's model must be loaded."""
        model, ids = domain.answerer, np.concatenate(groups)
        wanted = np.unique(ids)
        parts = []
        if self._last and self._last[0] == model:
            kept = np.isin(self._last[1], wanted)
            parts.append((self._last[1][kept], self._last[2][kept]))
            wanted = np.setdiff1d(wanted, self._last[1], assume_unique=True)
        x = self._fronts(domain.front, self._inputs[wanted])
        parts.append((wanted, self._student.observe(x)))
        known, seen = (
            np.concatenate([part[0] for part in parts]),
            Seen.join(*(part[1] for part in parts)),
        )
        self.keep(domain, known, seen)
        order = np.argsort(known)
        return [seen[order[np.searchsorted(known, group, sorter=order)]] for group in groups]

    def keep(self, domain: Domain, ids: np.ndarray, seen: Seen) -> None:
        self._last = domain.answerer, ids, seen
