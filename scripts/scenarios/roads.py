"""Scenarios for a detector, on road frames from BDD100K. `y` has each frame's boxes."""

import io
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from forms import Arrays
from PIL import Image

from cueline.store.tasks.detection import CLASS, MARKED, MAX_BOXES, SCORE, in_pixels
from scenarios import drifts
from scenarios.base import Scenario, along, at, take, unchanged

CLASSES = "bike,bus,car,motor,person,rider,traffic light,traffic sign,train,truck".split(",")  # noqa: SIM905
_DAY, _NIGHT = 0.6, 0.8
_OPTIONS = {"task": "detect", "domain-width": 0.1}


def frames(data: Path, only: str | None) -> tuple[Arrays, np.ndarray]:
    """The frames, and which of them are for testing."""
    file = dict(np.load(data / "bdd_detect.npz"))
    images = np.split(file["jpeg"], file["offsets"][1:-1])
    x = np.stack([np.asarray(Image.open(io.BytesIO(each)).convert("RGB")) for each in images])
    y = np.zeros((len(x), MAX_BOXES, SCORE + 1), np.float32)
    wanted = np.isin(file["classes"][file["box_class"]], only or file["classes"])
    for row in range(len(x)):
        own = wanted & (file["box_image"] == row)
        corners = file["boxes"][own] / np.tile(x.shape[2:0:-1], 2)
        y[row, : own.sum()] = np.column_stack([corners, file["box_class"][own], MARKED * own[own]])
    return {"x": x, "y": y, "context": file["context"].astype(float)}, np.arange(len(x)) % 4 == 1


def coco(path: Path, samples: Arrays) -> Path:
    path.mkdir()
    corners = in_pixels(samples["y"], np.array([samples["x"].shape[1:3]])).tolist()
    images, boxes = [], []
    for row, (x, y) in enumerate(zip(samples["x"], samples["y"], strict=True)):
        Image.fromarray(x).save(path / f"{row}.png", compress_level=1)
        images.append({"id": row, "file_name": f"{row}.png", "context": samples["context"][row]})
        for column in np.flatnonzero(y[:, SCORE]):
            left, top, right, bottom = corners[row][column]
            bbox = [left, top, right - left, bottom - top]
            boxes.append({"image_id": row, "category_id": int(y[column, CLASS]), "bbox": bbox})
    categories = [
        {"id": key, "name": CLASSES[key]} for key in {box["category_id"] for box in boxes}
    ]
    document = {"images": images, "annotations": boxes, "categories": categories}
    (path / "annotations.json").write_text(json.dumps(document))
    return path


def night(data: Path, _rng: np.random.Generator, only: str | None = "car") -> Scenario:
    rows, test = frames(data, only)
    by_day, by_night = rows["context"] < _DAY, rows["context"] >= _NIGHT
    return Scenario(
        take(rows, ~test & by_day),
        [take(rows, ~test & ~by_day)],
        {"day": take(rows, test & by_day), "night": take(rows, test & by_night)},
        _OPTIONS,
        reference=partial(take, rows, ~test & by_night),
    )


def day(data: Path, rng: np.random.Generator, only: str | None = "car") -> Scenario:
    return replace(night(data, rng, only), files=[], reference=None)


def haze(data: Path, rng: np.random.Generator) -> Scenario:
    whole, changed = night(data, rng), partial(drifts.haze, _rng=rng)
    source, stream = (take(whole.source, slice(first, None, 2)) for first in (0, 1))
    stream = take(stream, rng.permutation(len(stream["x"])))  # They are sorted by darkness.
    return Scenario(
        at(source, 0, unchanged),
        [along(stream, 0, 1, changed)],
        {"clear": at(whole.tests["day"], 0, unchanged), "haze": at(whole.tests["day"], 1, changed)},
        _OPTIONS,
        reference=partial(at, source, 1, changed),
    )


SCENARIOS: dict[str, Callable[[Path, np.random.Generator], Scenario]] = {
    "cars-day": day,
    "cars-night": night,
    "cars-haze": haze,
    "all-day": partial(day, only=None),
    "all-night": partial(night, only=None),
}
