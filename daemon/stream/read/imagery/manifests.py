"""A manifest: a table that names images, and gives their contexts, labels or masks."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from cueline.daemon.stream.read.errors import CellError, quoted
from cueline.daemon.stream.read.imagery import video
from cueline.daemon.stream.read.options import ReadOptions, fold
from cueline.daemon.stream.read.tabular import column_roles
from cueline.daemon.stream.read.tabular.table import Table
from cueline.daemon.stream.validate import BadInputError

MASK_FOLDER = "masks"
_SAMPLED = 100


class Listing:
    def __init__(
        self, path: Path, table: Table, options: ReadOptions, home: Path | None = None
    ) -> None:
        """Its images lie in or below `home`, which is by default its own folder."""
        if not (column := image_column(table)):
            raise BadInputError(
                f"the model takes images, but no column names image files. {table.listing}"
            )
        self.path, self.table, self.column, self.home = path, table, column, home or path.parent
        self.contexts, self.context_kind = column_roles.read_contexts(table, options)
        self.places: dict[str, int] = {}
        with table.at(column):
            for index, key in enumerate(self.keys(column)):
                if (first := self.places.setdefault(key, index)) != index:
                    problem = f"the image is in row {table.rows[first]} too. Keep one."
                    raise CellError(problem, index)
        self.masks = set(map(self._key, table.cells("mask"))) if table.has("mask") else set()

    def keys(self, column: str) -> list[str]:
        """A column's paths. They are never opened, only compared with the folder's files."""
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
        folder = self.home.absolute()
        return fold(os.path.relpath(folder / cell.replace("\\", "/"), folder))


def image_column(table: Table) -> str | None:
    found = [
        name
        for name, cells in zip(table.names, table.columns, strict=True)
        if fold(name) != "mask"
        and any(cell.lower().endswith(video.PICTURE_SUFFIXES) for cell in cells[:_SAMPLED])
    ]
    if len(found) > 1 and not table.has("file"):
        raise BadInputError(
            f"the columns {quoted(*found)} all name images. Call that of the samples 'file', "
            "and that of any masks 'mask'."
        )
    return "file" if len(found) > 1 else next(iter(found), None)


class Catalogue:
    """The manifests of a folder and those below it, looked up by image."""

    def __init__(self, folder: Path, listings: Iterable[Listing], options: ReadOptions) -> None:
        self._folder, self._reads_masks = folder, options.reads_masks
        self._rows: dict[tuple[Path, str], list[tuple[Listing, int]]] = defaultdict(list)
        self._masks: set[tuple[Path, str]] = set()
        for listing in listings:
            home = listing.home
            self._masks |= {(home, key) for key in listing.masks}
            for key, index in listing.places.items():
                self._rows[home, key].append((listing, index))

    def rows(self, image: Path) -> list[tuple[Listing, int]]:
        """The nearest folder's manifest rows that name `image`, by its path or else its name."""
        for home in image.parents if self._rows else ():
            for key in (key_of(image, home), fold(image.name)):
                if (home, key) in self._rows:
                    return self._rows[home, key]
        return []

    def is_mask(self, image: Path) -> bool:
        # To a classifier, masks/ may well be a class.
        if self._reads_masks and MASK_FOLDER in key_of(image, self._folder).split("/"):
            return True
        homes = image.parents if self._masks else ()
        return any((home, key_of(image, home)) in self._masks for home in homes)


def key_of(path: Path, folder: Path) -> str:
    """A path below `folder`, as a manifest there would give it."""
    return fold("/".join(path.parts[len(folder.parts) :]))


def pairing(path: Path, folder: Path, label_folder: str) -> tuple[str, ...]:
    """What images/a/1.jpg has in common with its label file, such as masks/a/1.png."""
    parts = map(fold, path.relative_to(folder).parent.parts)
    return (*(part for part in parts if part not in ("images", label_folder)), fold(path.stem))
