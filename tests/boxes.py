"""A small drifting detection problem, and its files as COCO JSON or YOLO text."""

import json

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 40, 56
CATEGORIES = {"crate": 7, "ball": 3, "post": 12}


def yard(start, stop, count, seed=0, kinds=("crate", "ball")):
    """Up to three objects on gravel, in a haze whose strength is the context, up to 1."""
    rng = np.random.default_rng([seed, count, round(start * 100), round(stop * 100)])
    context, (rows, columns) = np.linspace(start, stop, count), np.mgrid[:HEIGHT, :WIDTH] + 0.5
    x, boxes = (
        rng.normal(90, 14, (count, HEIGHT, WIDTH, 1)) + rng.normal(0, 6, (count, 1, 1, 3)),
        [],
    )
    for frame in x:
        boxes.append([])
        for third in np.flatnonzero(rng.random(3) < 0.7):
            kind, side = rng.choice(kinds), int(rng.integers(9, 16))
            width, top = (5 if kind == "post" else side), int(rng.integers(HEIGHT - side))
            left = int(third * 18 + rng.integers(19 - width))
            across, down = (columns - left) / width * 2 - 1, (rows - top) / side * 2 - 1
            inside = (
                np.hypot(across, down) if kind == "ball" else np.maximum(abs(across), abs(down))
            )
            colours = {"crate": (200, 120, 40), "ball": (30, 60, 190), "post": (20, 220, 20)}
            frame[inside < 1] = colours[kind]
            boxes[-1].append((str(kind), [left, top, width, side]))
    haze = context[:, None, None, None]
    x = x * (1 - 0.85 * haze) + 170 * haze + rng.normal(0, 1, x.shape)
    return {"x": x.clip(0, 255).astype(np.uint8), "context": context, "boxes": boxes}


def unlabelled(frames):
    return {"x": frames["x"], "context": frames["context"]}


def coco_document(frames, zoom=1):
    size = {"width": WIDTH * zoom, "height": HEIGHT * zoom}
    images = [
        {"id": 100 + row, "file_name": f"frame{row:03}.png", "context": context} | size
        for row, context in enumerate(frames["context"].tolist())
    ]
    boxes = [
        {"image_id": 100 + row, "category_id": CATEGORIES[kind], "bbox": [zoom * v for v in box]}
        for row, own in enumerate(frames["boxes"])
        for kind, box in own
    ]
    return {
        "images": images,
        "annotations": [{"id": number, "iscrowd": 0} | box for number, box in enumerate(boxes, 1)],
        "categories": [{"id": key, "name": name} for name, key in CATEGORIES.items()],
    }


def save_images(folder, frames, zoom=1):
    folder.mkdir(parents=True, exist_ok=True)
    for row, frame in enumerate(frames["x"]):
        Image.fromarray(frame.repeat(zoom, 0).repeat(zoom, 1)).save(folder / f"frame{row:03}.png")
    return folder


def coco(folder, frames, zoom=1, document=None):
    save_images(folder, frames, zoom)
    (folder / "annotations.json").write_text(json.dumps(document or coco_document(frames, zoom)))
    return folder


def yolo(folder, frames, images="images", labels="labels"):
    save_images(folder / images, frames)
    (folder / labels).mkdir(exist_ok=True)
    (folder / "classes.txt").write_text("\n".join(CATEGORIES))
    for row, own in enumerate(frames["boxes"]):
        lines = [
            f"{list(CATEGORIES).index(kind)} {(left + w / 2) / WIDTH} {(top + h / 2) / HEIGHT} "
            f"{w / WIDTH} {h / HEIGHT}\n"
            for kind, (left, top, w, h) in own
        ]
        if lines:
            (folder / labels / f"frame{row:03}.txt").write_text("".join(lines))
    return folder
