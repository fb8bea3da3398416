"""Recognising what a path holds, and handing it to its reader."""

from pathlib import Path

from cueline.daemon.stream.read import arrays
from cueline.daemon.stream.read.imagery import coco, folders, image_sets, images, manifests, video
from cueline.daemon.stream.read.imagery.folders import Frame, ImageSet
from cueline.daemon.stream.read.imagery.manifests import Listing
from cueline.daemon.stream.read.options import Reading, ReadOptions
from cueline.daemon.stream.read.tabular import tables
from cueline.daemon.stream.read.tabular.table import Table
from cueline.daemon.stream.validate import BadInputError

SUFFIXES = (*arrays.SUFFIXES, *tables.SUFFIXES, *video.PICTURE_SUFFIXES)
_NARROW = 4

Found = ImageSet | Table | Path
"""Images, a table of features, or a file of arrays."""


def recognise(path: Path, options: ReadOptions, growing: bool = False) -> Found:
    if path.is_dir():
        return _folder(path, options)
    if video.is_picture(path):
        return ImageSet(path.parent, [Frame(path, path.name)], masks=[], listings=[])
    if path.suffix.lower() in arrays.SUFFIXES:
        return path
    if options.reads_boxes and path.suffix.lower() == coco.SUFFIX:
        return folders.of_manifest(coco.Coco(path, options), options)
    if path.suffix.lower() not in tables.SUFFIXES:
        raise BadInputError(f"cueline reads {', '.join(SUFFIXES)} files, and this is none of them.")
    table = tables.open_table(path, options, growing)
    if _is_manifest(table, path, options):
        return folders.of_manifest(Listing(path, table, options), options)
    return table


def read(found: Found, options: ReadOptions, labelled: bool) -> Reading:
    if isinstance(found, ImageSet):
        return image_sets.read_image_set(found, options, labelled)
    if isinstance(found, Table):
        return tables.read_table(found, options, labelled)
    return arrays.read_arrays(found, options, labelled)


def _folder(path: Path, options: ReadOptions) -> ImageSet:
    paths = folders.contents(path)
    if any(map(video.is_picture, paths)):
        image_set = folders.of_folder(path, paths, options)
        if image_set.frames:
            return image_set
    raise BadInputError(
        f"the folder holds no {images.KINDS} images, and no video. "
        "For a table or arrays, name the file."
    )


def _is_manifest(table: Table, path: Path, options: ReadOptions) -> bool:
    if options.shape:
        return len(options.shape) == 3
    if options.data.columns or not tables.may_be_manifest(path):
        return False
    if not (column := manifests.image_column(table)):
        return False
    # A wide table may hold features that were measured on images kept elsewhere.
    return len(table.names) <= _NARROW or (path.parent / table.cells(column)[0]).is_file()
