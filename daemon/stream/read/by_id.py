"""Labels that name their samples by id, as the files that `ask` writes do once filled in."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from cueline.daemon.stream import validate
from cueline.daemon.stream.read import arrays, formats
from cueline.daemon.stream.read.errors import CellError, naming, quoted
from cueline.daemon.stream.read.imagery import folders, images
from cueline.daemon.stream.read.imagery.manifests import MASK_FOLDER
from cueline.daemon.stream.read.labels import labels
from cueline.daemon.stream.read.options import Reading, ReadOptions, fold
from cueline.daemon.stream.read.tabular import tables
from cueline.daemon.stream.read.tabular.table import Table
from cueline.daemon.stream.validate import BadInputError

MANIFEST = "manifest.csv"
_ID = re.compile(r"([0-9]{1,18})([.,]0+)?")
_NO_LABEL = -1


def read_ids(path: Path, options: ReadOptions) -> np.ndarray | None:
    """The id in each row, with 0 for one that is no whole number. None if the file has no ids."""
    if options.reads_boxes:  # Labelling tools renumber the images, but keep their names.
        cells: list[str] | None = [Path(name).stem for name in _boxes(path, options).files or ()]
    elif path.suffix.lower() in arrays.SUFFIXES and path.is_file():
        found = arrays.load(path, (), ("id",)).get("id")
        cells = None if found is None else list(map(str, found.ravel().tolist()))
    else:
        table = _table(path, options)
        cells = list(table.cells("id")) if table and table.has("id") else None
    if cells is None:
        return None
    return np.array([int(match[1]) if (match := _ID.fullmatch(c)) else 0 for c in cells], np.int64)


def read_labels(path: Path, count: int, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a label, out of `count`, and those labels."""
    if options.reads_boxes:
        rows, y = np.arange(count), _boxes(path, options).samples.y
        assert y is not None
    elif (table := _table(path, options)) is None:
        rows, y = _from_arrays(arrays.load(path, ("y",))["y"], count, options)
    elif options.reads_masks:
        rows, y = _masks(table, path if path.is_dir() else path.parent, options)
    else:
        rows, y = _classes(table, path, options)
    if not len(rows):
        raise BadInputError("no sample has a label yet. Fill some in.")
    return rows, y


def _boxes(path: Path, options: ReadOptions) -> Reading:
    options = replace(options, data=options.data.model_copy(update={"context": "none"}))
    return formats.read(formats.recognise(path, options), options, labelled=True)


def _table(path: Path, options: ReadOptions) -> Table | None:
    file = path / MANIFEST if path.is_dir() else path
    is_table = file.is_file() and file.suffix.lower() in tables.SUFFIXES
    return tables.open_table(file, options) if is_table else None


def _from_arrays(y: np.ndarray, count: int, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    if options.reads_masks:
        assert options.shape
        return np.arange(count), arrays.masks(y, (count, *options.shape))
    y = validate.labels(y, count)
    blank = (
        y == "" if y.dtype.kind == "U" else (y == _NO_LABEL) & (_NO_LABEL not in options.classes)
    )
    return np.flatnonzero(~blank), y[~blank]


def _classes(table: Table, path: Path, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    """An image with an empty label may have been moved into a folder named after its class."""
    cells = list(table.cells(name := tables.label_column(table, options)))
    if path.is_dir() and table.has("file"):
        moved = {fold(p.name): p.parent.name for p in folders.contents(path) if p.parent != path}
        files = map(fold, table.cells("file"))
        cells = [cell or moved.get(file, "") for cell, file in zip(cells, files, strict=True)]
    rows = np.flatnonzero([bool(cell) for cell in cells])
    with table.at(name):
        try:
            return rows, labels([cells[row] for row in rows], options.classes)
        except CellError as error:
            raise CellError(str(error), rows[error.index]) from None


def _masks(table: Table, folder: Path, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    assert options.shape
    present = {fold(p.relative_to(folder).as_posix()): p for p in folders.contents(folder)}
    found = {}
    for row, name in enumerate(table.cells("file")):
        if mask := present.get(fold(f"{MASK_FOLDER}/{Path(name).stem}.png")):
            if not (image := present.get(fold(name))):
                raise BadInputError(f"there is no image {quoted(name)} in the folder.")
            with naming(f"{MASK_FOLDER}/{mask.name}"):
                found[row] = images.read_mask(mask, options.shape, images.read_header(image))
    return np.array(list(found), int), np.array(list(found.values()))
