"""Boxes from COCO JSON and YOLO text files, as people save them."""

import json

import numpy as np
import pytest
from boxes import HEIGHT, WIDTH, coco, coco_document, save_images, yard, yolo
from readers import DATA

from cueline.daemon.stream import files
from cueline.daemon.stream.validate import BadInputError
from cueline.store.tasks import TASK_TYPES

FRAMES = yard(0, 0.5, 12, seed=3)
FRAMES["boxes"][4] = []  # An image without boxes is a valid one.


def read(path):
    return files.read_source(path, DATA, None, TASK_TYPES["detect"])[0]


def boxes_of(samples):
    """In the form of `yard`."""
    return [
        [
            (str(box["label"]), np.rint([x1, y1, x2 - x1, y2 - y1]).tolist())
            for box in frame[frame["score"] > 0]
            for x1, y1, x2, y2 in [box["corners"] * [WIDTH, HEIGHT, WIDTH, HEIGHT]]
        ]
        for frame in samples.y
    ]


def as_published(folder):
    save_images(folder / "train2017", FRAMES)
    (folder / "annotations").mkdir()
    (folder / "annotations/instances.json").write_text(json.dumps(coco_document(FRAMES)))
    return folder


def with_clutter(folder):
    document = coco_document(FRAMES)
    document["annotations"][0]["image_id"] = str(document["annotations"][0]["image_id"])
    document["annotations"].sort(key=lambda box: box["bbox"][0])
    for image in document["images"]:
        image |= {
            "date_captured": "2020-01-01",
            "coco_url": "a.jpg",
            "Context": image.pop("context"),
        }
    coco(folder, FRAMES)
    (folder / "annotations.json").write_text(json.dumps(document, indent=2), "utf-8-sig")
    (folder / "camera.json").write_text('{"exposure": 3}')
    return folder


def from_windows(folder):
    yolo(folder, FRAMES)
    for path in folder.rglob("*.txt"):
        path.write_text(path.read_text().replace(".", ",") + "\n\n", "utf-8-sig", newline="\r\n")
    return folder


def with_yaml(folder):
    (yolo(folder, FRAMES) / "classes.txt").unlink()
    (folder / "data.yaml").write_text("train: images\nnames:\n  0: crate\n  1: ball\n")
    (folder / "README.txt").write_text("Exported in 2024.")
    return folder


LAYOUTS = {
    "coco": lambda folder: coco(folder, FRAMES),
    "the coco file itself": lambda folder: coco(folder, FRAMES) / "annotations.json",
    "larger images": lambda folder: coco(folder, FRAMES, zoom=3),
    "as published": as_published,
    "the published file itself": lambda folder: as_published(folder) / "annotations/instances.json",
    "with clutter": with_clutter,
    "yolo": lambda folder: yolo(folder, FRAMES),
    "yolo side by side": lambda folder: yolo(folder, FRAMES, ".", "."),
    "yolo from windows": from_windows,
    "yolo with yaml": with_yaml,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_boxes(tmp_path, layout):
    samples = read(LAYOUTS[layout](tmp_path))
    assert boxes_of(samples) == FRAMES["boxes"]
    assert "yolo" in layout or np.allclose(samples.context, FRAMES["context"])


def test_a_box_may_overhang_by_rounding_and_a_crowd_is_ignored(tmp_path):
    document = coco_document(FRAMES)
    first = {"image_id": 100, "category_id": 7}
    document["annotations"] = [
        first | {"bbox": [-1, 30, 11, 11]},
        first | {"bbox": [5, 5, 0, 9]},
        first | {"bbox": [20, 0, 30, 30], "iscrowd": 1},
    ]
    samples = read(coco(tmp_path, FRAMES, document=document))
    assert boxes_of(samples)[0] == [("crate", [0, 30, 10, 10])]
    assert samples.y["score"][0, :3].tolist() == [1, -1, 0]


COCO_FAULTS = {
    "png: annotation 2: .*outside its image": ("annotations", {"bbox": [50, 1, 20, 9]}),
    "annotation 2: the box has a negative size": ("annotations", {"bbox": [9, 9, -3, 4]}),
    "annotation 2: there is no category 99": ("annotations", {"category_id": 99}),
    "annotation 2 is of image 5,": ("annotations", {"image_id": 5}),
    r"\['annotations'\]\[1\]\['bbox'\]": ("annotations", {"bbox": [1, 2, 3]}),
    "there is no image 'gone.png'": ("images", {"file_name": "gone.png"}),
    "outside the manifest's folder": ("images", {"file_name": "../frame001.png"}),
    "more than one image has the id 100": ("images", {"id": 100}),
    "frame001.png: the file is 56×40 .* listed as 112×40": ("images", {"width": 112}),
    "differ only in case": ("categories", {"name": "Crate"}),
}  # fmt: skip


@pytest.mark.parametrize("message", COCO_FAULTS)
def test_a_fault_in_a_coco_file_is_named(tmp_path, message):
    document, (part, change) = coco_document(FRAMES), COCO_FAULTS[message]
    document[part][1] |= change
    with pytest.raises(BadInputError, match=message):
        read(coco(tmp_path, FRAMES, document=document))


YOLO_FAULTS = {
    "frame001.txt, line 2: .*outside its image": ("frame001", "0 .5 .5 .1 .1\n0 1 .5 .4 .1"),
    "line 1: the box is in pixels": ("frame001", "0 28 20 9 9"),
    "line 1: there is no class 5. The classes run from 0 to 2": ("frame001", "5 .5 .5 .1 .1"),
    "line 1: .* is no box": ("frame001", "0 .1 .1 .2 .1 .2 .2"),
    "holds something that is no number": ("frame001", "0 nan .5 .1 .1"),
    "labels/gone.txt has no image": ("gone", "0 .5 .5 .1 .1"),
    "301 boxes, over the limit of 300": ("frame001", "0 .5 .5 .1 .1\n" * 301),
}


@pytest.mark.parametrize("message", YOLO_FAULTS)
def test_a_fault_in_a_yolo_file_is_named(tmp_path, message):
    name, text = YOLO_FAULTS[message]
    (yolo(tmp_path, FRAMES) / f"labels/{name}.txt").write_text(text)
    with pytest.raises(BadInputError, match=message):
        read(tmp_path)


def test_images_without_any_label_file_are_not_taken_for_empty_scenes(tmp_path):
    with pytest.raises(BadInputError, match="there are no boxes"):
        read(save_images(tmp_path, FRAMES))


def test_boxes_in_both_formats_are_refused_so_that_no_correction_is_lost(tmp_path):
    with pytest.raises(BadInputError, match="both a COCO file and YOLO files"):
        read(coco(yolo(tmp_path, FRAMES, ".", "."), FRAMES))


def test_coco_boxes_in_shares_are_refused(tmp_path):
    document = coco_document(FRAMES)
    for box in document["annotations"]:
        box["bbox"] = [side / WIDTH for side in box["bbox"]]
    with pytest.raises(BadInputError, match="COCO counts in pixels"):
        read(coco(tmp_path, FRAMES, document=document))
