"""Training for object detection: mosaics, and pseudo-labels that leave doubtful boxes out."""

import math
from dataclasses import replace
from typing import Self

import keras
import numpy as np
from keras import layers

from cueline.daemon.gate.outputs import BoxOutputs, ModelOutputs
from cueline.daemon.learn.augment.basic import Augmentation
from cueline.daemon.learn.augment.mosaic import TILES, mosaic
from cueline.daemon.learn.augment.spectrum_match import Style
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.networks import box_head
from cueline.daemon.learn.networks.architectures import feature_pyramid, unet
from cueline.daemon.learn.networks.resnet import ResNet
from cueline.daemon.learn.tasks.base import Batch, Layers
from cueline.daemon.learn.tasks.dense import DenseTask
from cueline.daemon.settings import CossSettings
from cueline.store.manifest import Spec
from cueline.store.tasks.base import Shape
from cueline.store.tasks.detection import CLASS, CORNERS, IGNORED, LIKELY, MARKED, SCORE

_MAP_CELLS = 28
"""Along the longer side of the map of classes by which the gate compares two models."""
_DOUBTFUL = 0.15


class Detection(DenseTask):
    min_steps, backbone_steps = 1_500, 800
    warm_up_steps = 100

    def __init__(self, classes: int, shape: Shape) -> None:
        self.loss = box_head.BoxLoss()
        self._classes, self._shape = classes, shape

    @classmethod
    def of(cls, spec: Spec) -> Self:
        return cls(len(spec.classes), spec.shape)

    def default_layers(self, shape: Shape) -> tuple[Layers, Layers]:
        coarser = layers.Conv2D(32, 3, 2, "same", activation="relu", kernel_initializer="he_normal")
        return [unet(shape), coarser], [box_head.head(self._classes)]

    def on_backbone(self, backbone: ResNet, image: keras.KerasTensor) -> keras.KerasTensor:
        return feature_pyramid(backbone(image))

    def activation(self, logits: keras.KerasTensor) -> keras.KerasTensor:
        return box_head.decoded(logits, self._shape)

    def class_logit(self, score: keras.KerasTensor, shape: Shape) -> keras.KerasTensor:
        return score + box_head.PRIOR_LOGIT

    def prepare(
        self, examples: Examples, noise: Augmentation | None, rng: np.random.Generator
    ) -> Batch:
        x = examples.x
        boxes = list(map(self._with_omitted, examples.labels, examples.omits, strict=True))
        if noise and noise.is_image:
            groups = (slice(i, i + TILES) for i in range(0, len(x), TILES))
            frames, tiled = zip(*(mosaic(x[g], boxes[g], rng) for g in groups), strict=True)
            x, boxes = np.stack(frames), list(tiled)
        return x, np.stack([box_head.targets(each, self._shape, self._classes) for each in boxes])

    def outputs(
        self, x: np.ndarray, outputs: np.ndarray, embeddings: np.ndarray, features: Shape
    ) -> BoxOutputs:
        mapped = super().outputs(x, self._class_map(outputs), embeddings, features)
        return BoxOutputs(**vars(mapped), boxes=outputs)

    def pseudo_label(
        self, pool: ModelOutputs, buffer: ReplayBuffer, settings: CossSettings
    ) -> Examples:
        """A doubtful box is ignored: as background, it would teach the model to miss it."""
        boxes, sure = pool.predictions.copy(), max(settings.confidence, LIKELY)
        scores = boxes[..., SCORE]
        scores[:] = np.select([scores > sure, scores > _DOUBTFUL], [MARKED, IGNORED])
        return Examples.of(pool.x, boxes, np.ones(len(pool)))

    def restyled(
        self, source: Examples, window: ModelOutputs, rng: np.random.Generator
    ) -> Examples:
        return replace(source, x=Style.between(source.x[: len(window)], window.x)(source.x, rng))

    def _with_omitted(self, boxes: np.ndarray, omits: np.ndarray) -> np.ndarray:
        """Without padding, and with the whole frame ignored for each class that nobody marked."""
        omitted = [(0, 0, 1, 1, c, IGNORED) for c in np.flatnonzero(omits[: self._classes])]
        return np.concatenate(
            [boxes[boxes[:, SCORE] != 0], np.array(omitted).reshape(-1, SCORE + 1)]
        )

    def _class_map(self, boxes: np.ndarray) -> np.ndarray:
        """The likely boxes as a coarse mask's probabilities, with the background first."""
        sides = [math.ceil(side * _MAP_CELLS / max(self._shape[:2])) for side in self._shape[:2]]
        scores = np.zeros((len(boxes), *sides, 1 + self._classes), np.float32)
        scores[..., 0] = np.where(np.isfinite(boxes).all((1, 2)), LIKELY, np.nan)[:, None, None]
        for frame, row in np.argwhere(boxes[..., SCORE] > LIKELY)[::-1]:
            box = boxes[frame, row]
            left, top, right, bottom = (np.nan_to_num(box[CORNERS]) * (sides[::-1] * 2)).astype(int)
            scores[frame, top : bottom + 1, left : right + 1, 1 + int(box[CLASS])] = box[SCORE]
        return scores / scores.sum(-1, keepdims=True)
