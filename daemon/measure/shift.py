"""Domain shift analysis (Schutera 2023, section 2.2), from the inputs alone.

A sample's novelty is the logarithm of its distance to known samples, over those samples' distance
to one another. Being local, it is blind to a change in the mix of classes.
"""

from dataclasses import dataclass

import numpy as np

from cueline.daemon.measure.similarity import downsampled, evenly, outlines, principal

SHIFTED, MARGIN = 0.04, 0.11
"""The novelty that counts as a shift, and the thesis's m: that of a step which counts as a jump."""
MIN_SAMPLES = 10
_EVIDENCE = 3.5
"""Standard errors by which a stretch must lie beyond none."""
_NEW_LIGHT, _EDGES_EXPLAIN = 0.15, 0.75
_NEIGHBOURS = 5
_COMPONENTS = 48
_MAX_STRETCHES, _STRETCH = 60, 30
_MAX_KNOWN, _RECENT = 500, 3


@dataclass(frozen=True)
class Stretch:
    rows: slice
    distance: float
    """Its novelty beside the source."""
    step: float
    """Its novelty beside the source and all that comes before it."""
    error: float

    @property
    def is_shifted(self) -> bool:
        return self.distance > max(SHIFTED, _EVIDENCE * self.error)


class Survey:
    def __init__(self, source: np.ndarray, others: np.ndarray) -> None:
        both = principal(downsampled(np.concatenate([source, others]), source), _COMPONENTS)
        self._source, self._others = np.split(both, [len(source)])
        self._from_source = _Known(self._source[evenly(len(source), 2 * _MAX_KNOWN)])

    def along(self, path: np.ndarray) -> tuple[list[Stretch], list[int]]:
        """The stretches of a path of rows that leads away from the source, and where it jumps."""
        x = self._others[path]
        edges = evenly(len(x) + 1, min(max(len(x) // _STRETCH, 1), _MAX_STRETCHES) + 1).tolist()
        distances, steps, stretches = self._from_source.novelty(x), np.zeros(len(x)), []
        for index, rows in enumerate(map(slice, edges, edges[1:])):
            # The stretch just before is left out, or a jump within it would go unnoticed.
            end = edges[max(index - 1, 0)]
            steps[rows] = self._before(x[:end], edges[max(index - 1 - _RECENT, 0)]).novelty(x[rows])
            error = float(distances[rows].std() / np.sqrt(len(x[rows])))
            step = min(np.median(steps[rows]), distance := np.median(distances[rows]))
            stretches.append(Stretch(rows, float(distance), float(step), error))
        leaps = [_is_a_leap(stretches, index) for index in range(len(stretches))]
        firsts = np.flatnonzero(np.diff(leaps, prepend=0) == 1)
        return stretches, [_onset(steps, stretches[index].rows) for index in firsts]

    def _before(self, earlier: np.ndarray, recent_from: int) -> "_Known":
        if not len(earlier):
            return self._from_source
        parts = (self._source, earlier[:recent_from], earlier[recent_from:])
        return _Known(np.concatenate([part[evenly(len(part), _MAX_KNOWN)] for part in parts]))


def differs_only_in_light(near: np.ndarray, far: np.ndarray) -> bool:
    """Whether the far images have a new light, but edges much where near ones do."""
    near, far = (x[evenly(len(x), 2 * _MAX_KNOWN)] for x in (near, far))
    as_they_are = _Known(downsampled(near, near)).novelty(downsampled(far, near))
    by_edges = _Known(outlines(near)).novelty(outlines(far))
    relit = np.abs(_light(far) - _light(near)).max() > _NEW_LIGHT
    return bool(relit and np.median(by_edges) < _EDGES_EXPLAIN * np.median(as_they_are))


def _light(images: np.ndarray) -> np.ndarray:
    """The logarithms of each channel's level, contrast and sharpness, which no turn changes."""
    x = images[evenly(len(images), 200)].astype(np.float32)
    parts = (x, x.std((1, 2), keepdims=True), np.hypot(*np.gradient(x, axis=(1, 2))))
    return np.log([part.mean((0, 1, 2)) + 1 for part in parts])


class _Known:
    def __init__(self, x: np.ndarray) -> None:
        self._x = x
        self._count = max(1, min(_NEIGHBOURS, len(x) - 1))
        distances, rows = (found[:, 1:] for found in self._nearest(x, self._count + 1))
        reach = distances.mean(1)
        # Samples that repeat would make any other look new.
        self._floor = 1e-6 + 0.1 * float(np.median(reach))
        self._reach = reach + self._floor
        # Neighbours tend to lie in denser places, so even a known sample looks a little new.
        self._usual = float(np.median(self._ratio(distances, rows)))

    def novelty(self, x: np.ndarray) -> np.ndarray:
        return self._ratio(*self._nearest(x, self._count)) - self._usual

    def _ratio(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.log((distances.mean(1) + self._floor) / self._reach[rows].mean(1))

    def _nearest(self, x: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.neighbors import NearestNeighbors  # Slow to import.

        return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(self._x).kneighbors(x)


def _is_a_leap(stretches: list[Stretch], index: int) -> bool:
    """Its step must stand out from the others, since all steps of a quick drift are long."""
    steps, stretch = np.array([each.step for each in stretches]), stretches[index]
    others = np.delete(steps, range(max(index - 1, 0), min(index + 2, len(steps))))
    usual = scatter = 0.0
    if len(others) >= _RECENT:
        after = steps[index + 2 :][: 2 * _RECENT]
        usual = max(np.median(part) for part in (others, after) if len(part) >= _RECENT)
        scatter = 1.48 * np.median(np.abs(others - np.median(others)))
    whole_way = max(each.distance for each in stretches)
    least = max(MARGIN, _EVIDENCE * max(stretch.error, scatter), whole_way / 3)
    return stretch.is_shifted and bool(stretch.step - max(usual, 0) > least)


def _onset(steps: np.ndarray, leap: slice) -> int:
    """The row, in the leap's first stretch or the one before, from which novelty stays high."""
    start = max(2 * leap.start - leap.stop, 0)
    excess = steps[start : leap.stop] - np.median(steps[leap]) / 2
    return start + int(np.cumsum(np.append(0, excess)).argmin())
