"""Which files a folder of images holds, and which row of a manifest goes with each."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cueline.daemon.stream.read.errors import CellError, naming, quoted
from cueline.daemon.stream.read.imagery import coco, manifests, yolo
from cueline.daemon.stream.read.imagery.images import KINDS
from cueline.daemon.stream.read.imagery.manifests import Catalogue, Listing
from cueline.daemon.stream.read.imagery.video import is_picture
from cueline.daemon.stream.read.options import ReadOptions
from cueline.daemon.stream.read.tabular import tables
from cueline.daemon.stream.read.walk import refuse_link_out, walk
from cueline.daemon.stream.validate import BadInputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Frame:
    path: Path
    name: str
    """The image's path within the folder."""
    listing: Listing | None = None
    index: int = 0


@dataclass(frozen=True)
class ImageSet:
    folder: Path
    frames: list[Frame]
    masks: list[Path]
    listings: list[Listing]
    yolo_files: Sequence[Path] = ()


def contents(folder: Path) -> list[Path]:
    paths = sorted(Path(entry.path) for entry in walk(folder))
    _refuse_links_out(paths, folder)
    return paths


def of_folder(folder: Path, paths: list[Path], options: ReadOptions) -> ImageSet:
    listings, others, yolo_files = [], [], []
    for path in (path for path in paths if not is_picture(path)):
        if options.reads_boxes and yolo.is_yolo(path):
            yolo_files.append(path)
        elif listing := _listing(path, folder, options):
            listings.append(listing)
        else:
            others.append(path.relative_to(folder).as_posix())
    if others:
        log.warning("Left out what is neither %s, video nor manifest: %s.", KINDS, quoted(*others))
    image_set = _image_set(folder, list(filter(is_picture, paths)), listings, options)
    return replace(image_set, yolo_files=yolo_files)


def of_manifest(listing: Listing, options: ReadOptions) -> ImageSet:
    """Only the images that the manifest names."""
    folder = listing.home
    found = sorted(filter(is_picture, (Path(entry.path) for entry in walk(folder))))
    image_set = _image_set(folder, found, [listing], options)
    frames = [frame for frame in image_set.frames if frame.listing]
    _refuse_links_out([*(frame.path for frame in frames), *image_set.masks], folder)
    return ImageSet(folder, frames, image_set.masks, [listing])


def _refuse_links_out(paths: list[Path], folder: Path) -> None:
    for path in filter(Path.is_symlink, paths):
        with naming(_name(path, folder)):
            refuse_link_out(path, folder)


def _listing(path: Path, folder: Path, options: ReadOptions) -> Listing | None:
    if options.reads_boxes and coco.may_be_coco(path):
        with naming(_name(path, folder)):
            return coco.Coco(path, options)
    if path.suffix.lower() not in tables.SUFFIXES or not tables.may_be_manifest(path):
        return None
    with naming(_name(path, folder)):
        table = tables.open_table(path, options)
        return Listing(path, table, options) if manifests.image_column(table) else None


def _image_set(
    folder: Path, found: list[Path], listings: list[Listing], options: ReadOptions
) -> ImageSet:
    """Images keep their manifest's order, which stands in for a missing context."""
    catalogue, masks = Catalogue(folder, listings, options), []
    claims: dict[tuple[Listing, int], list[Path]] = defaultdict(list)
    for path in found:
        if catalogue.is_mask(path):
            masks.append(path)
        elif row := _only_row(path, catalogue):
            claims[row].append(path)
    frames = []
    for listing in listings:
        with naming(listing.path.name), listing.table.at(listing.column):
            for key, index in listing.places.items():
                path = _only_image(listing, key, claims[listing, index])
                frames.append(Frame(path, _name(path, folder), listing, index))
    placed = {*masks, *(frame.path for frame in frames)}
    frames += [Frame(path, _name(path, folder)) for path in found if path not in placed]
    return ImageSet(folder, frames, masks, listings)


def _name(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix()


def _only_row(image: Path, catalogue: Catalogue) -> tuple[Listing, int] | None:
    if len(rows := catalogue.rows(image)) > 1:
        raise BadInputError(
            f"{quoted(*(listing.path.name for listing, _ in rows))} each list "
            f"{quoted(image.name)}. Give the manifest that you mean in place of the folder."
        )
    return rows[0] if rows else None


def _only_image(listing: Listing, key: str, candidates: list[Path]) -> Path:
    """An exact path wins over a bare name."""
    home, index = listing.home, listing.places[key]
    best = [path for path in candidates if manifests.key_of(path, home) == key] or candidates
    if len(best) == 1:
        return best[0]
    cell = quoted(listing.table.cells(listing.column)[index])
    if best:
        names = quoted(*(_name(path, home) for path in best))
        raise CellError(f"{cell} could be any of {names}. Give its path.", index)
    raise CellError(f"there is no image {cell} in the folder. Add it, or remove the row.", index)
