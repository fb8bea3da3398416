"""The labels or masks that go with a folder's images."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from cueline.daemon.stream.read.errors import CellError, naming, quoted
from cueline.daemon.stream.read.imagery.coco import Coco
from cueline.daemon.stream.read.imagery.folders import Frame, ImageSet
from cueline.daemon.stream.read.imagery.manifests import MASK_FOLDER, Listing, key_of, pairing
from cueline.daemon.stream.read.labels import labels
from cueline.daemon.stream.read.options import ReadOptions, fold
from cueline.daemon.stream.read.tabular import column_roles
from cueline.daemon.stream.validate import BadInputError

log = logging.getLogger(__name__)


def labelled_part(image_set: ImageSet, options: ReadOptions) -> ImageSet:
    """If a manifest gives labels, leave out the images that it does not list."""
    if not any(_label_column(listing, options) for listing in image_set.listings):
        return image_set
    labelled = [f for f in image_set.frames if f.listing and _label_column(f.listing, options)]
    if rest := sorted({f.name for f in image_set.frames} - {f.name for f in labelled}):
        log.warning("Left out %d images that no manifest labels: %s.", len(rest), quoted(*rest))
    return replace(image_set, frames=labelled)


def class_labels(image_set: ImageSet, options: ReadOptions) -> np.ndarray:
    given = {}
    for listing in image_set.listings:
        if column := _label_column(listing, options):
            with naming(listing.path.name):  # This reports the row of a bad label.
                column_roles.read_labels(listing.table, column, options)
            given[listing] = listing.table.cells(column)
    if given:
        cells = [given[f.listing][f.index] for f in image_set.frames if f.listing]
        return labels(cells, options.classes)
    return labels(_folder_names(image_set, options), options.classes)


def mask_files(image_set: ImageSet) -> list[Path]:
    named = {
        each: _named_masks(each, image_set) for each in image_set.listings if each.table.has("mask")
    }
    paired = defaultdict(list)
    for mask in image_set.masks:
        paired[pairing(mask, image_set.folder, MASK_FOLDER)].append(mask)
    return [
        named[frame.listing][frame.index]
        if frame.listing in named and frame.listing
        else _only_mask(frame, paired[pairing(frame.path, image_set.folder, MASK_FOLDER)])
        for frame in image_set.frames
    ]


def omits(image_set: ImageSet) -> np.ndarray | None:
    given = {e: e.table.cells("omits") for e in image_set.listings if e.table.has("omits")}
    if not given:
        return None
    cells = (given[f.listing][f.index] if f.listing in given else "" for f in image_set.frames)
    return np.array(list(cells))


def _label_column(listing: Listing, options: ReadOptions) -> str | None:
    if options.reads_boxes:  # A COCO file labels every image that it lists.
        return listing.column if isinstance(listing, Coco) else None
    if options.reads_masks:
        return "mask" if listing.table.has("mask") else None
    return column_roles.label_column(listing.table, options)


def _folder_names(image_set: ImageSet, options: ReadOptions) -> list[str]:
    first = image_set.frames[0]
    for frame in image_set.frames:
        named = fold(frame.path.absolute().parent.name) in (fold(str(c)) for c in options.classes)
        if frame.path.parent == image_set.folder and not named:
            raise BadInputError(
                f"{quoted(frame.name)} has no label. Put each image in a folder named after its "
                "class, or add a manifest with the columns 'file' and 'label' (or --label). For "
                "boxes, give --task detect."
            )
        if frame.path.parent.parent != first.path.parent.parent:
            raise BadInputError(
                f"{quoted(first.name)} and {quoted(frame.name)} are not in class folders side by "
                "side. Give the folder that holds the classes, or add a manifest."
            )
    return [frame.path.absolute().parent.name.strip() for frame in image_set.frames]


def _named_masks(listing: Listing, image_set: ImageSet) -> list[Path]:
    home = listing.home
    by_path = {key_of(mask, home): mask for mask in image_set.masks if mask.is_relative_to(home)}
    found = []
    with naming(listing.path.name), listing.table.at("mask"):
        for index, key in enumerate(listing.keys("mask")):
            if not (mask := by_path.get(key) or by_path.get(f"{MASK_FOLDER}/{key}")):
                raise CellError(f"there is no mask {quoted(key)} in the folder.", index)
            found.append(mask)
    return found


def _only_mask(frame: Frame, masks: list[Path]) -> Path:
    if len(masks) != 1:
        raise BadInputError(
            f"{quoted(frame.name)} has {len(masks) or 'no'} masks. Give it one, as "
            f"{MASK_FOLDER}/{frame.path.stem}.png beside images/, or in a manifest's 'mask' column."
        )
    return masks[0]
