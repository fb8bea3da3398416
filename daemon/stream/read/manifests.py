"""A manifest: a table that names images, and gives their contexts, labels or masks."""

import os
from collections.abc import Sequence
from pathlib import Path

from cueline.daemon.stream.read import images, roles
from cueline.daemon.stream.read.problems import CellError, quoted
from cueline.daemon.stream.read.rules import Rules, fold
from cueline.daemon.stream.read.table import Table
from cueline.daemon.stream.validate import BadInputError

MASK_FOLDER = "masks"


class Listing:
    def __init__(self, path: Path, table: Table, rules: Rules) -> None:
        if not (column := image_column(table)):
            raise BadInputError(
                f"the model takes images, but no column names image files. {table.listing}"
            )
        self.path, self.table, self.column = path, table, column
        self.contexts, self.context_kind = roles.read_contexts(table, rules)
        self._rows: dict[str, int] = {}
        with table.at(column):
            for index, key in enumerate(self.keys(column)):
                if (first := self._rows.setdefault(key, index)) != index:
                    problem = f"the image is in row {table.rows[first]} too. Keep one."
                    raise CellError(problem, index)
        named = table.cells("mask") if table.has("mask") else ()
        self._masks = {self._key(cell) for cell in named}

    def index_of(self, image: Path) -> int | None:
        """Its row, by its path from the manifest's folder or else by its bare name."""
        return next((self._rows[key] for key in self.keys_of(image) if key in self._rows), None)

    def names_as_mask(self, image: Path) -> bool:
        return not self._masks.isdisjoint(self.keys_of(image)[:1])

    def keys_of(self, image: Path) -> list[str]:
        if not image.is_relative_to(self.path.parent):
            return []
        return [fold(image.relative_to(self.path.parent).as_posix()), fold(image.name)]

    def keys(self, column: str) -> list[str]:
        """The paths of a column. They are only compared with those found, never opened."""
        cells = self.table.cells(column)
        keys = [self._key(cell) for cell in cells]
        for index, key in enumerate(keys):
            if key == ".":
                raise CellError("the file is missing. Name it, or remove the row.", index)
            if key.startswith("../"):
                problem = f"{quoted(cells[index])} is outside the manifest's folder. Move it in."
                raise CellError(problem, index)
        return keys

    def _key(self, cell: str) -> str:
        folder = self.path.parent.absolute()
        return fold(os.path.relpath(folder / cell.replace("\\", "/"), folder))


def image_column(table: Table) -> str | None:
    found = [
        name
        for name, cells in zip(table.names, table.columns, strict=True)
        if fold(name) != "mask" and next(filter(None, cells), "").lower().endswith(images.SUFFIXES)
    ]
    if len(found) > 1 and not table.has("file"):
        raise BadInputError(
            f"the columns {quoted(*found)} all name images. Call that of the samples 'file', "
            "and that of any masks 'mask'."
        )
    return "file" if len(found) > 1 else next(iter(found), None)


def find(image: Path, listings: Sequence[Listing]) -> list[tuple[Listing, int]]:
    """The rows that name an image, in the manifests of the nearest folder that has any."""
    rows = [(each, index) for each in listings if (index := each.index_of(image)) is not None]
    nearest = max((len(each.path.parts) for each, _ in rows), default=0)
    return [(each, index) for each, index in rows if len(each.path.parts) == nearest]


def is_mask(image: Path, folder: Path, listings: Sequence[Listing], rules: Rules) -> bool:
    # To a classifier, masks/ may well be a class.
    if rules.segment and MASK_FOLDER in map(fold, image.relative_to(folder).parts[:-1]):
        return True
    return any(listing.names_as_mask(image) for listing in listings)
