"""COCO JSON: the images of a folder, with their boxes and any contexts."""

import codecs
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from cueline.daemon.stream.read.errors import MAX_FILE_BYTES, IncompleteError, limit, naming, quoted
from cueline.daemon.stream.read.imagery import boxes
from cueline.daemon.stream.read.imagery.manifests import Listing
from cueline.daemon.stream.read.labels import class_names
from cueline.daemon.stream.read.options import ReadOptions
from cueline.daemon.stream.read.tabular import json_parquet
from cueline.daemon.stream.validate import BadInputError
from cueline.store.tasks.detection import IGNORED, MARKED, Annotation

SUFFIX, FILE_NAME = ".json", "annotations.json"
Id = int | str


class _Image(BaseModel, extra="allow"):
    id: Id
    file_name: str
    width: Annotated[float, Field(gt=0)] | None = None
    height: Annotated[float, Field(gt=0)] | None = None


class _Category(BaseModel):
    id: Id
    name: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]


class _Box(BaseModel):
    id: Id | None = None
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = False


class _Document(BaseModel):
    images: Annotated[list[_Image], Field(min_length=1)]
    categories: list[_Category] = []
    annotations: list[_Box] | None = None


class Coco(Listing):
    """A manifest whose rows are the document's images."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._document = document = _parsed(path)
        self.images, self._classes = document.images, options.classes
        for kind, entries in (("image", self.images), ("category", document.categories)):
            if twice := [
                key for key, n in Counter(str(each.id) for each in entries).items() if n > 1
            ]:
                raise BadInputError(f"more than one {kind} has the id {twice[0]:.60}.")
        rows = [_row(image, options) for image in self.images]
        table = json_parquet.from_objects(rows, list(range(1, len(rows) + 1)))
        # COCO itself keeps the file in a folder of its own, beside that of the images.
        is_apart = path.parent.name.lower() == "annotations"
        super().__init__(path, table, options, path.parent.parent if is_apart else None)
        self.categories = {each.id: each.name.strip() for each in document.categories}
        self._boxes: dict[str, list[tuple[str, _Box]]] = defaultdict(list)
        for place, box in enumerate(document.annotations or (), 1):
            name = f"number {place}" if box.id is None else f"{box.id!r:.60}"
            self._boxes[str(box.image_id)].append((f"annotation {name}", box))

    def require_labels(self) -> None:
        if self._document.annotations is None:
            raise BadInputError("there is no list of annotations. If no image has a box, give [].")
        for image in sorted(self._boxes.keys() - {str(image.id) for image in self.images}):
            name = self._boxes[image][0][0]
            raise BadInputError(f"{name} is of image {image:.60}, which 'images' does not list.")
        sides = [side for box in self._document.annotations for side in box.bbox]
        if sides and 0 < max(sides) <= 1:
            raise BadInputError("every bbox lies between 0 and 1, but COCO counts in pixels.")
        names = class_names(list(self.categories.values()), self._classes)
        self.categories = dict(zip(self.categories, names, strict=True))

    def boxes(self, index: int, size: tuple[int, int]) -> list[Annotation]:
        """Those of the image in this row, whose file has this height and width."""
        image = self.images[index]
        found: list[Annotation] = []
        if (image.height or size[0], image.width or size[1]) != size:
            raise BadInputError(
                f"the file is {size[1]}×{size[0]} once upright, but is listed as "
                f"{image.width or size[1]:g}×{image.height or size[0]:g}, so its boxes would not "
                "fit. Give the image that they were drawn on."
            )
        for name, box in self._boxes.get(str(image.id), ()):
            with naming(name):
                if box.category_id not in self.categories:
                    raise BadInputError(
                        f"there is no category {box.category_id!r:.60}. The categories are "
                        f"{quoted(*map(str, self.categories)) or 'missing'}."
                    )
                left, top, width, height = box.bbox
                if corners := boxes.checked((left, top, left + width, top + height), size):
                    score = IGNORED if box.iscrowd else MARKED
                    found.append((corners, self.categories[box.category_id], score))
        return found


def may_be_coco(path: Path) -> bool:
    """Other JSON files may lie in the folder, such as a camera's settings."""
    if path.suffix.lower() != SUFFIX:
        return False
    return path.name.lower() == FILE_NAME or b'"images"' in _content(path)


def _content(path: Path) -> bytes:
    limit("the file", path.stat().st_size, MAX_FILE_BYTES)
    return path.read_bytes().removeprefix(codecs.BOM_UTF8)


def _parsed(path: Path) -> _Document:
    try:
        return _Document.model_validate_json(_content(path))
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"[{part!r:.60}]" for part in first["loc"][:3])
        kind = IncompleteError if "EOF" in first["msg"] else BadInputError
        raise kind(f"this is not COCO JSON{where and ' at '}{where}: {first['msg']}.") from None


def _row(image: _Image, options: ReadOptions) -> dict[str, Any]:
    """Only the file and its context, since no other field may pass for either."""
    fields = {key.casefold(): value for key, value in (image.model_extra or {}).items()}
    names = options.data.context.split("+") if options.data.context else options.layout.context
    wanted = {*(name.casefold() for name in names), "context"}
    return {"file": image.file_name} | {key: fields[key] for key in fields.keys() & wanted}
