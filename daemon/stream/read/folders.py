"""Which files a folder of images holds, and which row of a manifest goes with each."""

import logging
from dataclasses import dataclass
from pathlib import Path

from cueline.daemon.stream.read import manifests, tables
from cueline.daemon.stream.read.images import is_image
from cueline.daemon.stream.read.manifests import Listing
from cueline.daemon.stream.read.problems import CellError, naming, quoted
from cueline.daemon.stream.read.rules import Rules
from cueline.daemon.stream.read.walk import refuse_link_out, walk
from cueline.daemon.stream.validate import BadInputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Frame:
    path: Path
    name: str
    """Its path within the folder."""
    listing: Listing | None = None
    index: int = 0


@dataclass(frozen=True)
class Album:
    folder: Path
    frames: list[Frame]
    masks: list[Path]
    listings: list[Listing]


def contents(folder: Path) -> list[Path]:
    paths = sorted(Path(entry.path) for entry in walk(folder))
    for path in paths:
        if path.is_symlink():
            with naming(path.relative_to(folder).as_posix()):
                refuse_link_out(path, folder)
    return paths


def of_image(path: Path) -> Album:
    return Album(path.parent, [Frame(path, path.name)], [], [])


def of_folder(folder: Path, paths: list[Path], rules: Rules) -> Album:
    listings, others = [], []
    for path in (path for path in paths if not is_image(path)):
        if listing := _listing(path, folder, rules):
            listings.append(listing)
        else:
            others.append(path.name)
    if others:
        log.warning("Left out what is neither PNG, JPEG, TIFF nor manifest: %s.", quoted(*others))
    return _album(folder, list(filter(is_image, paths)), listings, rules)


def of_manifest(listing: Listing, rules: Rules) -> Album:
    """Only the images that the manifest names."""
    folder = listing.path.parent
    found = sorted(filter(is_image, (Path(entry.path) for entry in walk(folder))))
    album = _album(folder, found, [listing], rules)
    return Album(folder, [frame for frame in album.frames if frame.listing], album.masks, [listing])


def _listing(path: Path, folder: Path, rules: Rules) -> Listing | None:
    if path.suffix.lower() not in tables.SUFFIXES:
        return None
    with naming(path.relative_to(folder).as_posix()):
        table = tables.open_table(path, rules)
        return Listing(path, table, rules) if manifests.image_column(table) else None


def _album(folder: Path, found: list[Path], listings: list[Listing], rules: Rules) -> Album:
    masks = {path for path in found if manifests.is_mask(path, folder, listings, rules)}
    frames = [_frame(path, folder, listings) for path in found if path not in masks]
    for listing in listings:
        with naming(listing.path.name), listing.table.at(listing.column):
            frames = _matched(frames, listing)
    # The manifest's order is the user's, and without a context it orders the drift.
    frames.sort(key=lambda frame: (0, frame.listing.path, frame.index) if frame.listing else (1,))
    return Album(folder, frames, sorted(masks), listings)


def _frame(path: Path, folder: Path, listings: list[Listing]) -> Frame:
    name, rows = path.relative_to(folder).as_posix(), manifests.find(path, listings)
    if len(rows) > 1:
        raise BadInputError(
            f"{quoted(*(listing.path.name for listing, _ in rows))} each list {quoted(name)}. "
            "Give the manifest that you mean in place of the folder."
        )
    return Frame(path, name, *rows[0]) if rows else Frame(path, name)


def _matched(frames: list[Frame], listing: Listing) -> list[Frame]:
    """See that each row has one image. An exact path wins over a bare name."""
    keys = listing.keys(listing.column)
    claims: list[list[Frame]] = [[] for _ in keys]
    for frame in frames:
        if frame.listing is listing:
            claims[frame.index].append(frame)
    losers = set()
    for index, rivals in enumerate(claims):
        exact = [frame for frame in rivals if listing.keys_of(frame.path)[0] == keys[index]]
        if len(exact or rivals) != 1:
            cell = quoted(listing.table.cells(listing.column)[index])
            problem = (
                f"{cell} could be {quoted(*(frame.name for frame in rivals))}. Give its path."
                if rivals
                else f"there is no image {cell} in the folder. Add it, or remove the row."
            )
            raise CellError(problem, index)
        losers |= {frame.path for frame in rivals if exact and frame not in exact}
    return [Frame(frame.path, frame.name) if frame.path in losers else frame for frame in frames]
