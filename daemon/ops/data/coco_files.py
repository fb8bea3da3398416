"""A detector's answers as COCO JSON: a list of results, or a file for a labelling tool."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from cueline.daemon.stream.read.imagery.image_boxes import Categories
from cueline.daemon.stream.read.options import Reading, fold
from cueline.store.manifest import Spec

Arrays = Mapping[str, np.ndarray]


def results(arrays: Arrays, reading: Reading, spec: Spec) -> list[dict[str, Any]]:
    """Images and categories keep the ids that the input gave them."""
    ids = reading.image_ids or reading.files or range(len(reading.samples))
    categories = category_ids(spec, reading.categories or spec.layout.categories)
    return [
        box
        | {"label": name}
        | ({"file_name": reading.files[row]} if reading.files else {})
        | {key: arrays[key][row].item() for key in ("domain", "version", "covered")}
        for row, name, box in _boxes(arrays, ids, categories, 0)
    ]


def document(
    arrays: Arrays, images: list[dict[str, Any]], spec: Spec, min_score: float
) -> dict[str, Any]:
    categories = category_ids(spec, spec.layout.categories)
    found = _boxes(arrays, [image["id"] for image in images], categories, min_score)
    return {
        "info": {"description": "Model-labelled by cueline, to be corrected."},
        "images": images,
        "categories": [{"id": key, "name": name} for name, key in categories.items()],
        "annotations": [
            {"id": number, **box, "area": round(box["bbox"][2] * box["bbox"][3], 2), "iscrowd": 0}
            for number, (_, _, box) in enumerate(found, 1)
        ],
    }


def category_ids(spec: Spec, given: Categories) -> dict[str, int]:
    """A class that `given` lacks gets the next free id. Unnamed YOLO classes keep their numbers."""
    names = list(map(str, spec.classes))
    known = {fold(name): key for name, key in given}
    known = known or {name: int(name) for name in names if name.isdecimal()}
    free = count(max(known.values(), default=0) + 1)
    return {name: known[fold(name)] if fold(name) in known else next(free) for name in names}


def _boxes(
    arrays: Arrays, ids: Sequence[int | str], categories: dict[str, int], min_score: float
) -> Iterator[tuple[int, str, dict[str, Any]]]:
    for row, column in np.argwhere(arrays["scores"] > min_score).tolist():
        left, top, right, bottom = arrays["boxes"][row, column].tolist()
        name = str(arrays["label"][row, column])
        yield (
            row,
            name,
            {
                "image_id": ids[row],
                "category_id": categories[name],
                "bbox": [round(side, 2) for side in (left, top, right - left, bottom - top)],
                "score": round(float(arrays["scores"][row, column]), 5),
            },
        )
