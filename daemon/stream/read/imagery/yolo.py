"""YOLO labels: a text file for each image, with a line for each box."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import yaml

from cueline.daemon.stream.read.errors import limit, naming, quoted
from cueline.daemon.stream.read.imagery import boxes
from cueline.daemon.stream.read.imagery.manifests import pairing
from cueline.daemon.stream.read.labels import class_names
from cueline.daemon.stream.read.options import ReadOptions, fold
from cueline.daemon.stream.validate import BadInputError
from cueline.store.tasks.detection import MARKED, Annotation

log = logging.getLogger(__name__)
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names")
_MAX_BYTES = 2**20


class Yolo:
    def __init__(self, folder: Path, files: Sequence[Path], options: ReadOptions) -> None:
        self._folder, self._options = folder, options
        self._labels: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in files:
            if path.suffix.lower() == ".txt" and fold(path.name) not in _NAME_LISTS:
                self._labels[self._pairing(path)].append(path)
        self._names = self._class_names([path for path in files if _names_classes(path)])

    def require_pairs(self, images: Sequence[Path]) -> None:
        """An image without a file has no boxes, but a file of boxes must have its image."""
        wanted = set(map(self._pairing, images))
        for key in sorted(self._labels.keys() - wanted):
            path = self._labels[key][0]
            if _text(path).lstrip()[:1].isdecimal():  # Others are notes, or lists of images.
                raise BadInputError(f"{self._name(path)} has no image. Add it, or remove the file.")
        if not wanted & self._labels.keys():
            raise BadInputError(
                "there are no boxes. Add a COCO annotations.json, or for each image a YOLO text "
                "file of the same name, beside it or in labels/."
            )
        if bare := len(wanted - self._labels.keys()):
            log.warning("%d of %d images have no text file, and so no boxes.", bare, len(images))

    def boxes(self, image: Path, size: tuple[int, int]) -> list[Annotation]:
        paths, found = self._labels.get(self._pairing(image), []), []
        if len(paths) > 1:
            raise BadInputError(f"{quoted(*map(self._name, paths))} both label it. Keep one.")
        for path in paths:
            for number, line in enumerate(_text(path).splitlines(), 1):
                with naming(f"{self._name(path)}, line {number}"):
                    if line.strip() and (box := self._box(line, size)):
                        found.append(box)
        return found

    def _box(self, line: str, size: tuple[int, int]) -> Annotation | None:
        cells = line.replace(",", ".").split()  # Some tools write the locale's decimal mark.
        try:
            index, x, y, width, height = map(float, cells)
        except ValueError:
            raise BadInputError(
                f"{quoted(line)} is no box. Write five numbers: the class, the centre's x and y, "
                "the width and the height, with the last four as shares of the image."
            ) from None
        if not (index >= 0 and index.is_integer()) or (self._names and index not in self._names):
            known = f" The classes run from 0 to {max(self._names)}." if self._names else ""
            raise BadInputError(f"there is no class {cells[0][:60]}.{known}")
        if max(x, y, width, height) > 2:
            raise BadInputError("the box is in pixels, but YOLO gives shares of the image, 0 to 1.")
        xs, ys = ((x - width / 2, x + width / 2), (y - height / 2, y + height / 2))
        pixels = [value for i in (0, 1) for value in (xs[i] * size[1], ys[i] * size[0])]
        corners = boxes.checked(pixels, size)
        return (corners, self._names.get(int(index), f"{index:.0f}"), MARKED) if corners else None

    def _class_names(self, files: list[Path]) -> dict[int, str]:
        """The folder's own list, or else the numbering of the source."""
        found = {}
        for path in files:
            with naming(self._name(path)):
                if names := _listed(path):
                    spelt = class_names(list(names.values()), self._options.classes)
                    found[self._name(path)] = dict(zip(names, spelt, strict=True))
        if any(names != next(iter(found.values())) for names in found.values()):
            raise BadInputError(f"{quoted(*found)} name the classes differently. Keep one.")
        if found:
            return next(iter(found.values()))
        names = {key: name for name, key in self._options.layout.categories}
        if self._labels and sorted(names) != list(range(len(names))):
            raise BadInputError(
                "nothing names the class numbers. Add a classes.txt, in their order."
            )
        return names

    @property
    def categories(self) -> dict[int, str]:
        return self._names

    def _pairing(self, path: Path) -> tuple[str, ...]:
        return pairing(path, self._folder, "labels")

    def _name(self, path: Path) -> str:
        return path.relative_to(self._folder).as_posix()


def is_yolo(path: Path) -> bool:
    return path.suffix.lower() == ".txt" or _names_classes(path)


def _names_classes(path: Path) -> bool:
    return fold(path.name) in _NAME_LISTS or path.suffix.lower() in (".yaml", ".yml")


def _listed(path: Path) -> dict[int, str]:
    """A name on each line, or `names` in a YAML file, as a list or by number."""
    if fold(path.name) in _NAME_LISTS:
        return dict(enumerate(filter(None, map(str.strip, _text(path).splitlines()))))
    try:
        document = yaml.load(_text(path), yaml.BaseLoader)  # It leaves a name like "no" as text.
        names = document.get("names", {}) if isinstance(document, dict) else {}
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return {int(number): name.strip() for number, name in pairs}
    except yaml.YAMLError, ValueError, AttributeError, RecursionError:
        raise BadInputError("this is not YAML whose 'names' lists the classes.") from None


def _text(path: Path) -> str:
    limit(path.name, path.stat().st_size, _MAX_BYTES, "It is no YOLO file; move it away.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInputError(f"{path.name} is not UTF-8 text. Save it so.") from None
