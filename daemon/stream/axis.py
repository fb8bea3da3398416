"""The context axis: which domain a context lies in, and how far apart two contexts are."""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cueline.daemon.zones import zone
from cueline.store.layout import SECONDS
from cueline.store.manifest import Spec

_PLACES = 9  # Hides float error, so that 0.35 / 0.1 is 3.5 and domain 0.3 is spelt 0.3.


@dataclass(frozen=True)
class Stretches:
    """The axis cut into intervals, each of which belongs to the nearest of some domains."""

    edges: np.ndarray
    """Where each interval but the first begins."""
    owners: np.ndarray
    period: float | None

    def find(self, context: np.ndarray) -> np.ndarray:
        position = context if self.period is None else context % self.period
        return self.owners[self.edges.searchsorted(position, "right")]


@dataclass(frozen=True)
class Axis:
    width: float
    period: float | None = None
    unit: int | None = None
    """The seconds in one unit of context, if contexts are times and there is no period."""
    zone: str = "UTC"

    @classmethod
    def of(cls, spec: Spec) -> Self:
        layout = spec.layout
        if spec.period or layout.context_kind != "times":
            return cls(spec.domain_width, spec.period)
        unit = SECONDS[layout.time_unit or "hours"]
        return cls(spec.domain_width, None, unit, layout.time_zone or "UTC")

    def name(self, context: float) -> str:
        """A context as people read and type it. A time is shown in the store's zone."""
        with suppress(ValueError, OverflowError, OSError):  # No calendar goes that far.
            if self.unit:
                moment = datetime.fromtimestamp(round(context * self.unit), zone(self.zone))
                precision = "minutes" if self.width * self.unit >= 600 else "seconds"
                return moment.replace(tzinfo=None).isoformat(timespec=precision)
        return spell(context)

    def domain(self, context: ArrayLike) -> np.ndarray:
        """The centre of the domain that each context lies in."""
        position = np.asarray(context, dtype=float)
        if self.period is None:
            return self._centre(np.floor(self._in_widths(position) + 0.5))
        position = position % self.period
        last = math.ceil(self._in_widths(self.period)) - 1
        index = np.minimum(np.floor(self._in_widths(position) + 0.5), last)
        wraps = self._in_widths(position - (last * self.width + self.period) / 2) >= 0
        return self._centre(np.where(wraps, 0, index))

    def offset(self, context: ArrayLike, origin: ArrayLike) -> np.ndarray:
        """`context` - `origin`. With a period, the difference is taken the shorter way round."""
        difference = np.subtract(context, origin, dtype=float)
        if self.period is None:
            return difference
        return difference - self.period * np.round(difference / self.period)

    def gap(self, context: ArrayLike, low: ArrayLike, high: ArrayLike) -> np.ndarray:
        """How far `context` lies outside the range from `low` to `high`."""
        half = np.subtract(high, low) / 2
        outside = np.abs(self.offset(context, np.add(low, half))) - half
        return np.where(self._in_widths(outside) > 0, outside, 0.0)

    def nearest(self, context: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """For each context, the index of its domain in the sorted `centres`, or of the nearest."""
        return self.stretches(centres).find(context)

    def stretches(self, centres: np.ndarray) -> Stretches:
        owners, places = np.arange(len(centres)), centres
        if self.period is not None:
            owners = np.concatenate([owners[-1:], owners, owners[:1]])
            before, after = centres[-1:] - self.period, centres[:1] + self.period
            places = np.concatenate([before, centres, after])
        middles = (places[:-1] + places[1:]) / 2
        # A midpoint goes to the upper domain if `domain` puts it there, and else to the lower.
        upper = self.domain(middles) == centres[owners[1:]]
        slack = self.width * 0.5 * 10.0**-_PLACES
        edges = np.where(upper, middles - slack, np.nextafter(middles, np.inf))
        return Stretches(edges, owners, self.period)

    def _in_widths(self, length: ArrayLike) -> np.ndarray:
        return np.round(np.divide(length, self.width), _PLACES)

    def _centre(self, index: np.ndarray) -> np.ndarray:
        places = _PLACES - math.floor(math.log10(self.width))
        return np.round(index * self.width, places) + 0.0  # Adding zero turns -0.0 into 0.0.


def spell(context: float) -> str:
    """A context or domain as people read it: no trailing zeros, no exponent for a timestamp."""
    return f"{context:.12g}"
