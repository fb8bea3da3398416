"""Contexts as they are given: numbers stay as they are, and times become numbers."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, time

import numpy as np

from cueline.daemon.measure.outliers import missing_codes
from cueline.daemon.stream.read import times
from cueline.daemon.stream.read.errors import CellError, quoted
from cueline.daemon.stream.read.numbers import is_missing, is_number, numbers
from cueline.daemon.stream.read.options import ReadOptions
from cueline.daemon.stream.unix import unix_seconds
from cueline.daemon.stream.validate import MAX_CONTEXT
from cueline.daemon.zones import zone
from cueline.store.layout import SECONDS, ContextKind

_DAY = SECONDS["days"]
_MONDAY = datetime(1970, 1, 5)
_MONTH_DAY, _HOUR, _MINUTE = r"(0[1-9]|1[0-2])[0-3]\d", r"[0-2]\d", r"([0-5]\d)"
_COMPACT = re.compile(
    rf"20\d\d{_MONTH_DAY}({_HOUR}{_MINUTE}{{0,2}})?|\d\d{_MONTH_DAY}{_HOUR}{_MINUTE}"
)
"""YYYYMMDD with as much of HHMMSS as is wanted, or YYMMDDHHMM."""
_MAX_YEARS = 200
"""How far from 1970 a time may lie."""


class Clock:
    """Puts contexts on a store's axis."""

    def __init__(self, options: ReadOptions) -> None:
        self._layout, self._data, self._period = options.layout, options.data, options.period
        self._zone = zone(self._layout.time_zone or self._data.time_zone or "UTC")
        self.unit = SECONDS[self._layout.time_unit or self._data.time_unit or "hours"]
        seconds = round((self._period or 0) * self.unit, 3)
        self.daily = seconds in (_DAY, _DAY / 2)
        self.cyclic = self.daily or seconds == 7 * _DAY
        """With such a period, a number and a time can mean the same: 18.5 is 18:30."""

    @property
    def takes_times(self) -> bool:
        return self.cyclic or self._layout.context_kind != "numbers"

    def read(
        self, cells: Sequence[str], usual_mark: Callable[[], str | None] = lambda: None
    ) -> tuple[np.ndarray, ContextKind]:
        for index, cell in enumerate(cells):
            if is_missing(cell):
                raise CellError("the context is missing. Fill it in, or remove the row.", index)
        if not is_number(cells[0]):
            order = self._data.date_order or times.date_order(cells) or self._layout.date_order
            moments = [self._moment(cell, order, index) for index, cell in enumerate(cells)]
            return self._place(moments), "times"
        values = _numbers(cells, usual_mark)
        if (huge := np.flatnonzero(~(np.abs(values) <= MAX_CONTEXT))).size:
            raise CellError(f"{quoted(cells[huge[0]])} is too large for a context.", huge[0])
        if (codes := np.flatnonzero(missing_codes(values) & (values < 0))).size:
            problem = "looks like a code for a missing context. Correct it, or remove the row."
            raise CellError(f"{quoted(cells[codes[0]])} {problem}", codes[0])
        return self.read_numbers(values)

    def read_numbers(self, values: np.ndarray) -> tuple[np.ndarray, ContextKind]:
        if (placed := self.unix_times(values)) is not None:
            return placed, "times"
        self._require(values, (values >= 0) & (values <= (self._period or 0)) & self.cyclic)
        return values, "numbers"

    def read_tensor(self, values: np.ndarray) -> np.ndarray:
        """Read Unix times, or contexts that are already on the axis, as predictions give them."""
        if (placed := self.unix_times(values)) is not None:
            return placed
        years = values * self.unit / (365 * _DAY)
        likely = years >= 0 if self._period else np.abs(years) > 1
        self._require(values, likely & (np.abs(years) < _MAX_YEARS))
        return values

    def unix_times(self, values: np.ndarray) -> np.ndarray | None:
        """Where times are expected, numbers this large can only be Unix times."""
        if not (self._layout.context_kind == "times" or (self.cyclic and self.unit > 1)):
            return None
        seconds = unix_seconds(values)
        past = seconds <= datetime.now().timestamp()
        if values.size and not past.any() and all(_COMPACT.fullmatch(f"{v:.0f}") for v in values):
            raise CellError(
                f"{values[0]:.0f} looks like a date without separators. Write times as "
                "2024-01-31 18:30."
            )
        if (odd := np.isnan(seconds)).all():
            return None
        if odd.any():  # Such as a 0 or -1 for an unknown time.
            index = int(odd.argmax())
            raise CellError(
                f"{values[index]:.15g} is not a Unix time, as other contexts are. Correct it, "
                "or leave its sample out.",
                index,
            )
        return self._place([datetime.fromtimestamp(s, UTC) for s in seconds])

    def _require(self, values: np.ndarray, fits: np.ndarray) -> None:
        """Refuse plain numbers that would land far from a source of times."""
        if self._layout.context_kind == "times" and not fits.all():
            index = int(np.argmin(fits))
            within = f", or a number from 0 to {self._period:g}" if self.cyclic else ""
            raise CellError(
                f"the context is the number {values[index]:.12g}, but the source's were times. "
                f"Give a time such as 2024-01-31 18:30{within}.",
                index,
            )

    def _moment(self, cell: str, order: str | None, index: int) -> datetime:
        try:
            moment = times.parse(cell, order, self._zone)
            if not self.takes_times:
                raise ValueError("is a time, but the source's contexts were numbers. Give a number")
            if isinstance(moment, time):
                if not self.daily:
                    raise ValueError("has no date. Add it, or give init --period 24")
                return datetime.combine(_MONDAY, moment)
            if not 1 < moment.year < 9999:
                raise ValueError("stands for an unknown time. Correct it, or remove the row")
        except ValueError as error:
            raise CellError(f"{quoted(cell)} {error}.", index) from None
        return moment

    def _place(self, moments: list[datetime]) -> np.ndarray:
        seconds = self._wall_clock(moments) if self._period else self._elapsed(moments)
        return np.array(seconds) / self.unit

    def _wall_clock(self, moments: list[datetime]) -> list[float]:
        local = (m.astimezone(self._zone).replace(tzinfo=None) if m.tzinfo else m for m in moments)
        return [(moment - _MONDAY).total_seconds() for moment in local]

    def _elapsed(self, moments: list[datetime]) -> list[float]:
        seconds: list[float] = []
        for moment in moments:
            zoned = moment if moment.tzinfo else moment.replace(tzinfo=self._zone)
            # When clocks go back an hour comes twice, and only the order of rows tells which.
            if seconds and zoned.timestamp() < seconds[-1]:
                zoned = max(zoned, zoned.replace(fold=1), key=datetime.timestamp)
            seconds.append(zoned.timestamp())
        return seconds


def _numbers(cells: Sequence[str], usual_mark: Callable[[], str | None]) -> np.ndarray:
    try:
        return numbers(cells, usual_mark)
    except CellError as error:
        if not times.looks_like_time(cell := cells[error.index]):
            raise
        raise CellError(
            f"{quoted(cell)} is a time, but the first context is a number. Write them all alike.",
            error.index,
        ) from None
