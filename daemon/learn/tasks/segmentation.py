"""Training for segmentation: a loss for partly labelled masks, and CutMix."""

from typing import Self

import keras
import numpy as np
from keras import layers, ops

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.augment.basic import Augmentation, cutout_mask, shifted
from cueline.daemon.learn.augment.region_match import relit
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.networks.architectures import feature_pyramid, unet
from cueline.daemon.learn.networks.resnet import ResNet
from cueline.daemon.learn.tasks.base import Batch, Layers
from cueline.daemon.learn.tasks.dense import DenseTask
from cueline.daemon.settings import CossSettings
from cueline.store.manifest import Spec
from cueline.store.tasks.base import Shape
from cueline.store.tasks.segmentation import VOID

_ORIGINAL_SHARE = 0.3
_VOID_SHARE = 0.2
"""This share of each class's pixels, those of lowest confidence, gets no pseudo-label."""
_CUTMIX_SIDE = 0.6
"""The side of the box that is pasted from another image, as a share of the image's."""


class AsymmetricLoss(keras.losses.Loss):
    """loss = -log(sum of p(c) over the classes c that a pixel may have).

    A labelled pixel has one class, which makes this cross-entropy. A void pixel may have any,
    and costs nothing. The background of a mask that omits a class may be that class too: the
    class-asymmetric loss of Schutera (2023), section 5.6.4, in the form that suits a softmax.
    """

    def call(self, allowed: keras.KerasTensor, logits: keras.KerasTensor) -> keras.KerasTensor:
        odds = ops.exp(logits - ops.stop_gradient(ops.max(logits, -1, keepdims=True)))
        return ops.log(ops.sum(odds, -1)) - ops.log(ops.sum(odds * allowed, -1) + 1e-30)


class Segmentation(DenseTask):
    min_steps, backbone_steps = 1_500, 600

    def __init__(self, classes: int) -> None:
        self.loss = AsymmetricLoss()
        self._classes = classes
        self._allowed = np.ones((VOID + 1, classes), np.float32)
        self._allowed[:classes] = np.eye(classes)

    @classmethod
    def of(cls, spec: Spec) -> Self:
        return cls(len(spec.classes))

    def default_layers(self, shape: Shape) -> tuple[Layers, Layers]:
        return [unet(shape)], [layers.Conv2D(self._classes, 1), layers.Resizing(*shape[:2])]

    def on_backbone(self, backbone: ResNet, image: keras.KerasTensor) -> keras.KerasTensor:
        return feature_pyramid(backbone(image))

    def class_logit(self, score: keras.KerasTensor, shape: Shape) -> keras.KerasTensor:
        return layers.Resizing(*shape[:2])(score)

    def prepare(
        self, examples: Examples, noise: Augmentation | None, rng: np.random.Generator
    ) -> Batch:
        x, targets = examples.x, self.targets(examples)
        return self._cut_mix(x, targets, rng) if noise else (x, targets)

    def targets(self, examples: Examples) -> np.ndarray:
        """The classes that each pixel may have."""
        targets = []
        for mask, omits in zip(examples.labels, examples.omits[:, : self._classes], strict=True):
            allowed = self._allowed.copy()
            if omits[0]:  # Without a background, void is what is left for the omitted classes.
                allowed[VOID] = omits
            allowed[0, omits] = 1
            targets.append(allowed.take(mask, axis=0))
        return np.stack(targets)

    def _cut_mix(self, x: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> Batch:
        """CutMix (Yun et al. 2019): blending would give a pixel two classes."""
        seed = rng.integers(2**32)

        def mixed(images: np.ndarray) -> np.ndarray:
            same_rng = np.random.default_rng(seed)
            if x.shape[1:3] == targets.shape[1:3]:  # A frozen trunk's features may be coarser.
                images = shifted(images, same_rng)
            box = cutout_mask(images, _CUTMIX_SIDE, same_rng)
            return np.where(box, np.roll(images, 1, axis=0), images)

        return mixed(x), mixed(targets)

    def pseudo_label(
        self, pool: ModelOutputs, buffer: ReplayBuffer, settings: CossSettings
    ) -> Examples:
        """Each class has its own threshold, since a shared one would keep only the easy classes."""
        confidence = pool.probabilities.max(-1)
        thresholds = np.full(self._classes, settings.confidence, np.float32)
        labels, sampled = pool.labels.ravel()[::7], confidence.ravel()[::7]
        for label in np.unique(labels):
            quantile = np.quantile(sampled[labels == label], _VOID_SHARE)
            thresholds[label] = max(thresholds[label], quantile)
        masks = np.where(confidence >= thresholds[pool.labels], pool.labels, VOID).astype(np.uint8)
        return Examples.of(pool.x, masks, np.ones(len(pool)))

    def restyled(
        self, source: Examples, window: ModelOutputs, rng: np.random.Generator
    ) -> Examples:
        """Some originals stay in, since region matching may measure the wrong region."""
        changed = relit(source, window.x, rng)
        originals = source.with_total_weight(1 - (1 - _ORIGINAL_SHARE) * changed.weights.sum())
        return originals.join(changed)
