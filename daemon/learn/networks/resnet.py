"""A pretrained ResNet (He et al. 2016) as Keras layers, from weights under timm's names.

The weights' names and shapes give the depth, the widths and the kind of block.
"""

from collections.abc import Mapping
from itertools import count, takewhile

import numpy as np
from keras import KerasTensor, layers

_MEAN, _STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
"""Of ImageNet's pixels, from 0 to 1."""
_STAGES = 4
MOMENTUM = 0.9
"""With Keras's 0.99, batch statistics would lag far behind the weights in a short training."""


class ResNet:
    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights = weights
        self.layers: list[layers.Layer] = []
        """Those with pretrained weights, from the first on."""

    @staticmethod
    def scaling(channels: int) -> layers.Layer:
        """From pixels to what the network was trained on."""
        mean, std = (np.resize(v if channels >= 3 else v.mean(), channels) for v in (_MEAN, _STD))
        return layers.Rescaling((1 / (255 * std)).tolist(), (-mean / std).tolist())

    def __call__(self, image: KerasTensor) -> list[KerasTensor]:
        """The output of each stage, at 1/4, 1/8, 1/16 and 1/32 of the image's size."""
        x = layers.ReLU()(self._unit(image, "conv1", "bn1", 2))
        x, stages = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D()(x)), []
        for stage in range(1, _STAGES + 1):
            x = self._block(x, f"layer{stage}.0", 1 if stage == 1 else 2)
            later = (f"layer{stage}.{number}" for number in count(1))
            for name in takewhile(lambda name: f"{name}.conv1.weight" in self._weights, later):
                x = self._block(x, name, 1)
            stages.append(x)
        return stages

    def _block(self, x: KerasTensor, name: str, stride: int) -> KerasTensor:
        """A bottleneck block has three convolutions, and shrinks the image in the second."""
        depth, branch = 3 if f"{name}.conv3.weight" in self._weights else 2, x
        for i in range(1, depth + 1):
            step = stride if i == depth - 1 else 1
            branch = self._unit(branch, f"{name}.conv{i}", f"{name}.bn{i}", step)
            branch = layers.ReLU()(branch) if i < depth else branch
        if f"{name}.downsample.0.weight" in self._weights:
            x = self._unit(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return layers.ReLU()(layers.Add()([x, branch]))

    def _unit(self, x: KerasTensor, conv: str, norm: str, stride: int) -> KerasTensor:
        kernel = self._weights[f"{conv}.weight"].transpose(2, 3, 1, 0)
        if conv == "conv1":
            kernel = _for_channels(kernel, x.shape[-1])
        # With a stride, Keras's "same" pads only the far side, where PyTorch pads both.
        is_padded = len(kernel) > 1 and stride > 1
        if is_padded:
            x = layers.ZeroPadding2D(len(kernel) // 2)(x)
        padding = "valid" if is_padded else "same"
        convolution = layers.Conv2D(kernel.shape[3], len(kernel), stride, padding, use_bias=False)
        normalisation = layers.BatchNormalization(momentum=MOMENTUM, epsilon=1e-5)
        x = normalisation(convolution(x))
        convolution.set_weights([kernel])
        parts = ("weight", "bias", "running_mean", "running_var")
        normalisation.set_weights([self._weights[f"{norm}.{part}"] for part in parts])
        self.layers += convolution, normalisation
        return x


def _for_channels(kernel: np.ndarray, channels: int) -> np.ndarray:
    """A grey image acts as if it had three equal channels. An alpha channel starts unused."""
    colours = kernel if channels >= 3 else kernel.sum(2, keepdims=True)
    return np.pad(colours, ((0, 0), (0, 0), (0, channels - colours.shape[2]), (0, 0)))
