"""Comparing boxes with boxes, in the arrays of `cueline.store.tasks.detection`."""

import numpy as np

from cueline.store.tasks.detection import CLASS, CONFIDENT, CORNERS, MARKED, SCORE

MIN_IOU = 0.5
MAX_DETECTIONS = 100
"""For each frame and class, as in COCO's own evaluation."""
_STABLE_BOXES = 10


def average_precision(found: np.ndarray, truth: np.ndarray, classes: int) -> np.ndarray:
    """COCO's AP at MIN_IOU for each class, or NaN for one that has no true box."""
    from faster_coco_eval import COCO, COCOeval_faster  # Slow to import.

    evaluation = COCOeval_faster(
        *(COCO(_as_coco(each, classes)) for each in (truth, found)), "bbox"
    )
    settings = evaluation.params
    settings.iouThrs, settings.maxDets = np.array([MIN_IOU]), [MAX_DETECTIONS]
    settings.areaRng, settings.areaRngLbl = [[0, np.inf]], ["all"]
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"][0, :, :, 0, 0].mean(0)
    return np.where(precision < 0, np.nan, precision)


def matches(found: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For one frame, the found boxes that count, best first, and which of those are right.

    As in COCO, each takes the free true box of its class that it overlaps most. One that finds
    none, but lies mostly within an ignored box, does not count.
    """
    found, truth = found[found[:, SCORE] > 0], truth[truth[:, SCORE] != 0]
    found, marked = found[np.argsort(-found[:, SCORE], kind="stable")], truth[:, SCORE] > 0
    ours, theirs = found[:, None, CORNERS], truth[:, CORNERS]
    low, high = np.maximum(ours[..., :2], theirs[:, :2]), np.minimum(ours[..., 2:], theirs[:, 2:])
    shared = (high - low).clip(0).prod(-1) * (found[:, None, CLASS] == truth[:, CLASS])
    overlap = shared / (area(ours) + marked * (area(theirs) - shared)).clip(1e-12)
    free, right = overlap[:, marked], np.zeros(len(found), bool)
    for row in np.flatnonzero((free >= MIN_IOU).any(1)):
        if free[row, best := free[row].argmax()] >= MIN_IOU:
            right[row], free[:, best] = True, 0
    counted = right | ~(overlap[:, ~marked] >= MIN_IOU).any(1)
    return found[counted], right[counted]


def frame_scores(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each frame's AP over all classes together. A frame without objects loses its best score."""
    scores = np.zeros(len(found))
    for row, (ours, theirs) in enumerate(zip(found, truth, strict=True)):
        boxes, right = matches(ours, theirs)
        precision = right.cumsum() / np.arange(1, len(right) + 1)
        objects = np.count_nonzero(theirs[:, SCORE] > 0)
        worst = boxes[:, SCORE].max(initial=0)
        scores[row] = precision[right].sum() / objects if objects else 1 - worst
    return scores


def disagreement(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each frame, the share of either's confident boxes that the other lacks."""
    shares = np.zeros(len(one))
    for row, (ours, theirs) in enumerate(zip(*map(confident, (one, other)), strict=True)):
        total = np.count_nonzero(ours[:, SCORE]) + np.count_nonzero(theirs[:, SCORE])
        shares[row] = 1 - 2 * matches(ours, theirs)[1].sum() / total if total else 0
    return shares


def stability(found: np.ndarray, in_mirror: np.ndarray) -> np.ndarray:
    """For each frame, the share of the found scores that is found again in the mirrored frame.

    After a drift, a detector's scores say little of its accuracy. Whether its boxes are stable says
    more (Yang et al. 2024).
    """
    back, shares = np.nan_to_num(in_mirror), np.zeros(len(found))
    back[..., [0, 2]] = 1 - back[..., [2, 0]]
    for row, pair in enumerate(zip(np.nan_to_num(found), back, strict=True)):
        ours, theirs = (boxes[:_STABLE_BOXES] for boxes in pair)
        boxes, right = matches(ours, theirs)
        shares[row] = boxes[right, SCORE].sum() / max(boxes[:, SCORE].sum(), CONFIDENT)
    return shares


def confident(found: np.ndarray) -> np.ndarray:
    """The confident boxes, as labels."""
    labels = found.copy()
    labels[..., SCORE] = MARKED * (found[..., SCORE] >= CONFIDENT)
    return labels


def area(corners: np.ndarray) -> np.ndarray:
    return (corners[..., 2:4] - corners[..., :2]).clip(0).prod(-1)


def _as_coco(boxes: np.ndarray, classes: int) -> dict:
    frames, rows = np.nonzero(boxes[..., SCORE])
    entries = enumerate(zip(frames.tolist(), boxes[frames, rows].tolist(), strict=True), 1)
    return {
        "images": [{"id": frame} for frame in range(len(boxes))],
        "categories": [{"id": index} for index in range(classes)],
        "annotations": [
            {
                "id": number,
                "image_id": frame,
                "category_id": int(label),
                "bbox": [left, top, right - left, bottom - top],
                "area": (right - left) * (bottom - top),
                "iscrowd": int(score < 0),
                "score": score,
            }
            for number, (frame, (left, top, right, bottom, label, score)) in entries
        ],
    }
