"""A table of text cells, whatever format it came from."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from cueline.daemon.stream.read.errors import CellError, RowError, quoted
from cueline.daemon.stream.read.numbers import IN_DOUBT, decimal_mark, is_number
from cueline.daemon.stream.read.options import ReadOptions, fold
from cueline.daemon.stream.validate import BadInputError

MAX_CELLS = 20_000_000
NESTED = "[...]"
"""Stands for a cell that holds a list or an object."""


@dataclass(frozen=True)
class Table:
    names: Sequence[str]
    columns: Sequence[Sequence[str]]
    rows: list[int]
    """The number that an editor or a spreadsheet shows for each row."""
    typed: bool = False
    """True if the format has numbers of its own, so that 1.234 needs no guessing."""
    unended: bool = False
    """True if a last line was left out because its writer may not have finished it."""
    keys: Mapping[frozenset[str], int] = field(default_factory=dict)
    """For JSON objects: each set of folded keys that occurs, and the first row with it."""
    durations: Collection[str] = ()
    """The folded names of the columns that hold durations, in seconds."""

    def has(self, name: str) -> bool:
        return fold(name) in self._places

    def cells(self, name: str) -> Sequence[str]:
        alike = self._places.get(fold(name), [])
        places = [place for place in alike if self.names[place] == name] or alike
        if not places:
            raise BadInputError(f"there is no column {quoted(name)}. {self.listing}")
        if len(places) > 1:
            raise BadInputError(
                f"columns {places[0] + 1} and {places[1] + 1} are both named {quoted(name)}. "
                "Rename one."
            )
        return self.columns[places[0]]

    def without(self, index: int) -> Table:
        columns = [[*cells[:index], *cells[index + 1 :]] for cells in self.columns]
        return replace(self, columns=columns, rows=self.rows[:index] + self.rows[index + 1 :])

    def extends(self, other: Table) -> bool:
        """Whether this is `other` with more rows."""
        pairs = zip(self.columns, other.columns, strict=False)
        return self.names == other.names and all(new[: len(old)] == old for new, old in pairs)

    @property
    def listing(self) -> str:
        return f"The header has {quoted(*filter(None, self.names)) or 'no names'}."

    @contextmanager
    def at(self, name: str) -> Iterator[None]:
        """Add the row and column to the message of a CellError."""
        try:
            yield
        except CellError as error:
            place = f"row {self.rows[error.index]}, column {quoted(name)}"
            located = RowError(f"{place}: {error}")
            located.index = error.index
            raise located from None

    def usual_mark(self, options: ReadOptions) -> str | None:
        """The decimal mark for a column that does not show its own."""
        if self.typed:
            return None
        if mark := options.data.decimal or self.mark:
            return mark
        if options.layout.decimal != "comma":
            return None
        # The source's comma decides 1,234, but 1.234 may come from another program.
        return "comma" if self._has_commas else IN_DOUBT

    @cached_property
    def mark(self) -> str | None:
        marks = set(map(decimal_mark, self.columns)) - {None}
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def _has_commas(self) -> bool:
        return any("," in cell and is_number(cell) for cells in self.columns for cell in cells)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, name in enumerate(self.names):
            places[fold(name)].append(place)
        return dict(places)


def limit_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise BadInputError(f"the table has over {MAX_CELLS:,} cells. Split the file.")
