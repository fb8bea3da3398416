"""A one-stage detector's head: its targets, its loss, and the boxes that its output stands for.

Each cell of a grid has a logit for every class, and its distances to the four sides of a box (FCOS,
Tian et al. 2019). The cells near an object's centre learn its box (TTFNet, Liu et al. 2020), and
their scores learn how well that box fits (quality focal loss, Li et al. 2020).
"""

import math

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from cueline.store.tasks.base import Shape
from cueline.store.tasks.detection import CLASS, CORNERS, MAX_BOXES, MIN_SCORE, SCORE

STRIDE = 4
PRIOR_LOGIT = -4.0
"""Nearly all cells are background, so that is where a class's logit starts."""
_UNIT_PIXELS, _MAX_LOG_DISTANCE = 12.0, 5.0
_SPREAD, _MIN_SPREAD = 0.15, 0.4 * STRIDE
"""The standard deviation of an object's peak, as a share of its side and at least in pixels."""
_MIN_HEAT = 0.05
_BOX_WEIGHT = 2.0
_MIN_TOTAL = 8.0
"""The least divisor of the loss, so that a batch without objects takes no large step."""
_MAX_OVERLAP = 0.55
_IGNORE = -1.0


def head(classes: int) -> keras.Layer:
    """The four distances come first, so that further classes can be appended."""
    bias = keras.initializers.Constant([0.0] * 4 + [PRIOR_LOGIT] * classes)
    small = keras.initializers.RandomNormal(stddev=0.01)
    return layers.Conv2D(4 + classes, 1, kernel_initializer=small, bias_initializer=bias)


def targets(boxes: np.ndarray, shape: Shape, classes: int) -> np.ndarray:
    """One frame's grid. A cell has four distances, their weight, and the heat of each class."""
    rows, columns = ((np.arange(math.ceil(side / STRIDE)) + 0.5) * STRIDE for side in shape[:2])
    grid = np.zeros((len(rows), len(columns), 5 + classes), np.float32)
    heat, hottest = grid[..., 5:], np.zeros(grid.shape[:2], np.float32)
    boxes = boxes[boxes[:, SCORE] != 0]
    for box in boxes[np.argsort(boxes[:, SCORE])]:  # Objects overwrite ignored regions.
        left, top, right, bottom = box[CORNERS] * np.tile(shape[1::-1], 2)
        down, across = _cells(rows, top, bottom), _cells(columns, left, right)
        own, y, x = heat[down, across, int(box[CLASS])], rows[down, None], columns[across]
        if box[SCORE] < 0:
            own[:] = _IGNORE
            continue
        peak = _bell(y, top, bottom) * _bell(x, left, right)
        near = peak > _MIN_HEAT
        own[near] = np.maximum(own, peak)[near]
        taken = near & (peak > hottest[down, across])
        sides = np.broadcast_arrays(x - left, y - top, right - x, bottom - y, peak / peak.sum())
        grid[down, across, :5][taken] = np.stack(sides, -1)[taken]
        hottest[down, across][taken] = peak[taken]
    return grid


class BoxLoss(keras.losses.Loss):
    """The quality focal loss on the scores, plus the generalised IoU loss on the boxes."""

    def call(self, grid: KerasTensor, outputs: KerasTensor) -> KerasTensor:
        true, weight, heat = grid[..., :4], grid[..., 4], grid[..., 5:]
        found, logits = _distances(outputs[..., :4]), outputs[..., 4:]
        shared, hull = (_area(f(true, found)) for f in (ops.minimum, ops.maximum))
        union = _area(true) + _area(found) - shared
        iou = shared / union
        fit = ops.sum(weight * (2 - iou - union / hull)) / ops.maximum(ops.sum(weight), 1)
        wanted = ops.sqrt(ops.relu(heat)) * ops.stop_gradient(iou)[..., None]
        errors = ops.binary_crossentropy(wanted, logits, from_logits=True)
        focal = errors * ops.square(wanted - ops.sigmoid(logits)) * ops.cast(heat >= 0, "float32")
        return ops.sum(focal) / ops.maximum(ops.sum(wanted), _MIN_TOTAL) + _BOX_WEIGHT * fit


def decoded(outputs: KerasTensor, shape: Shape) -> KerasTensor:
    """The best boxes, in falling order of score. It uses only what every export can hold."""
    columns, classes = outputs.shape[2], outputs.shape[3] - 4
    heat = ops.sigmoid(outputs[..., 4:])
    peaks = heat * ops.cast(heat >= layers.MaxPooling2D(3, 1, "same")(heat), "float32")
    count = min(MAX_BOXES, math.prod(peaks.shape[1:]))
    scores, places = ops.top_k(layers.Flatten()(peaks), count)
    cells = ops.floor_divide(places, classes)
    rows = ops.floor_divide(cells, columns)
    centres = (ops.cast(ops.stack([cells - rows * columns, rows], -1), "float32") + 0.5) * STRIDE
    sides = _distances(_gathered(layers.Reshape((-1, 4))(outputs[..., :4]), cells))
    corners = ops.concatenate([centres - sides[..., :2], centres + sides[..., 2:]], -1)
    corners = ops.clip(layers.Rescaling([1 / side for side in shape[1::-1] * 2])(corners), 0, 1)
    labels = ops.cast(places - cells * classes, "float32")
    scores = scores * _survives(corners, labels, scores)
    boxes = ops.concatenate([corners, ops.stack([labels, scores], -1)], -1)
    boxes = boxes * ops.cast(scores >= MIN_SCORE, "float32")[..., None]
    return layers.ZeroPadding1D((0, MAX_BOXES - count))(
        _gathered(boxes, ops.top_k(scores, count)[1])
    )


def _survives(corners: KerasTensor, labels: KerasTensor, scores: KerasTensor) -> KerasTensor:
    """Fast NMS (Bolya et al. 2019): a box goes if a better one of its class overlaps it much."""

    def shared(low: KerasTensor, high: KerasTensor) -> KerasTensor:
        start = ops.maximum(low[:, :, None], low[:, None])
        return ops.relu(ops.minimum(high[:, :, None], high[:, None]) - start)

    left, top, right, bottom = (corners[..., side] for side in range(4))
    areas, both = (right - left) * (bottom - top), shared(left, right) * shared(top, bottom)
    overlaps = both > _MAX_OVERLAP * (areas[:, :, None] + areas[:, None] - both)
    rivals = ops.logical_and(overlaps, ops.equal(labels[:, :, None], labels[:, None]))
    best_rival = ops.max(ops.cast(rivals, "float32") * scores[:, None], -1)
    return ops.cast(ops.logical_and(scores >= best_rival, areas > 0), "float32")


def _gathered(rows: KerasTensor, places: KerasTensor) -> KerasTensor:
    return ops.take_along_axis(rows, places[..., None], axis=1)


def _distances(logs: KerasTensor) -> KerasTensor:
    return _UNIT_PIXELS * ops.exp(ops.clip(logs, -_MAX_LOG_DISTANCE, _MAX_LOG_DISTANCE))


def _area(sides: KerasTensor) -> KerasTensor:
    return ops.relu(sides[..., 0] + sides[..., 2]) * ops.relu(sides[..., 1] + sides[..., 3])


def _cells(centres: np.ndarray, low: float, high: float) -> slice:
    """Those that a box covers, and one more on either side, so that a tiny box has some."""
    first, end = np.searchsorted(centres, [low, high])
    return slice(max(first - 1, 0), end + 1)


def _bell(places: np.ndarray, low: float, high: float) -> np.ndarray:
    """It is 1 at the cell nearest to the middle."""
    squares = np.square((places - (low + high) / 2) / max(_SPREAD * (high - low), _MIN_SPREAD))
    return np.exp((squares.min() - squares) / 2)
