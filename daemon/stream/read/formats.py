"""Telling what a path holds, and handing it to its reader."""

from pathlib import Path

from cueline.daemon.stream.read import arrays
from cueline.daemon.stream.read.imagery import folders, image_sets, images, manifests
from cueline.daemon.stream.read.imagery.folders import ImageSet
from cueline.daemon.stream.read.imagery.manifests import Listing
from cueline.daemon.stream.read.options import Reading, ReadOptions
from cueline.daemon.stream.read.tabular import tables
from cueline.daemon.stream.read.tabular.table import Table
from cueline.daemon.stream.validate import BadInputError

SUFFIXES = (*arrays.SUFFIXES, *tables.SUFFIXES, *images.SUFFIXES)
_NARROW = 4

Found = ImageSet | Table | Path
"""Images, a table of features, or a file of arrays."""


def recognise(path: Path, rules: ReadOptions, growing: bool = False) -> Found:
    if path.is_dir():
        return _folder(path, rules)
    if images.is_image(path):
        return folders.of_image(path)
    if path.suffix.lower() in arrays.SUFFIXES:
        return path
    if path.suffix.lower() not in tables.SUFFIXES:
        raise BadInputError(f"cueline reads {', '.join(SUFFIXES)} files, and this is none of them.")
    table = tables.open_table(path, rules, growing)
    if _is_manifest(table, path, rules):
        return folders.of_manifest(Listing(path, table, rules), rules)
    return table


def read(found: Found, rules: ReadOptions, labelled: bool) -> Reading:
    if isinstance(found, ImageSet):
        return image_sets.read_image_set(found, rules, labelled)
    if isinstance(found, Table):
        return tables.read_table(found, rules, labelled)
    return arrays.read_arrays(found, rules, labelled)


def _folder(path: Path, rules: ReadOptions) -> ImageSet:
    paths = folders.contents(path)
    if (
        any(map(images.is_image, paths))
        and (image_set := folders.of_folder(path, paths, rules)).frames
    ):
        return image_set
    raise BadInputError(
        f"the folder holds no {images.KINDS} images. For a table or arrays, name the file."
    )


def _is_manifest(table: Table, path: Path, rules: ReadOptions) -> bool:
    if rules.shape:
        return len(rules.shape) == 3
    if rules.data.columns or not tables.may_be_manifest(path):
        return False
    if not (column := manifests.image_column(table)):
        return False
    # A wide table may hold features that were measured on images kept elsewhere.
    return len(table.names) <= _NARROW or (path.parent / table.cells(column)[0]).is_file()
