"""The boxes that go with a folder's images, from a COCO file or from YOLO text files."""

import numpy as np

from cueline.daemon.stream.read.errors import naming
from cueline.daemon.stream.read.imagery.boxes import limit_count
from cueline.daemon.stream.read.imagery.coco import Coco, Id
from cueline.daemon.stream.read.imagery.folders import ImageSet
from cueline.daemon.stream.read.imagery.images import Header
from cueline.daemon.stream.read.imagery.yolo import Yolo
from cueline.daemon.stream.read.options import ReadOptions, fold
from cueline.daemon.stream.validate import BadInputError
from cueline.store.tasks.detection import annotations

Categories = tuple[tuple[str, int], ...]


def read_boxes(
    image_set: ImageSet, headers: list[Header], options: ReadOptions
) -> tuple[np.ndarray, Categories]:
    """The labels, and the ids of the classes. Where there is a COCO file, it lists every frame."""
    yolo, frames = None, []
    for coco in _documents(image_set):
        with naming(coco.path.name):
            coco.require_labels()
    if _documents(image_set):
        _refuse_both_formats(image_set)
    else:
        yolo = Yolo(image_set.folder, image_set.yolo_files, options)
        yolo.require_pairs([frame.path for frame in image_set.frames])
    for frame, header in zip(image_set.frames, headers, strict=True):
        with naming(frame.name):
            if yolo:
                frames.append(yolo.boxes(frame.path, header.size))
            else:
                assert isinstance(frame.listing, Coco)
                frames.append(frame.listing.boxes(frame.index, header.size))
            limit_count(frames[-1])
    numbered = tuple((name, key) for key, name in yolo.categories.items()) if yolo else ()
    return annotations(frames), numbered or categories(image_set)


def categories(image_set: ImageSet) -> Categories:
    pairs = (pair for coco in _documents(image_set)[:1] for pair in coco.categories.items())
    return tuple((name, key) for key, name in pairs if isinstance(key, int))


def image_ids(image_set: ImageSet) -> list[Id] | None:
    frames = image_set.frames
    ids = [f.listing.images[f.index].id for f in frames if isinstance(f.listing, Coco)]
    return ids if len(set(ids)) == len(frames) else None


def _refuse_both_formats(image_set: ImageSet) -> None:
    stems = {fold(frame.path.stem) for frame in image_set.frames}
    for path in image_set.yolo_files:
        if fold(path.stem) in stems:
            raise BadInputError(
                f"both a COCO file and YOLO files, such as {path.name}, give boxes. Keep one kind."
            )


def _documents(image_set: ImageSet) -> list[Coco]:
    return [listing for listing in image_set.listings if isinstance(listing, Coco)]
