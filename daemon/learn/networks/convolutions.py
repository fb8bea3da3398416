"""Quicker forms of a deep network's convolutions, for learning. Outputs stay the same."""

import math
from collections import Counter
from typing import Any

import keras
from keras import layers, ops

from cueline.daemon.learn.adopt.layer_graph import Call, recorded

_MAX_POSITIONS, _SMALL_SIDE = 256, 4


@keras.saving.register_keras_serializable("cueline")
class PatchConv2D(layers.Conv2D):
    """On a small map, it multiplies the patches by the kernel as two matrices.

    Where the output is smaller than the kernel, oneDNN's own gradients take 4 to 50 times as long.
    Up to 4 × 4, that of the kernel is still the slower.
    """

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        *sides, channels = inputs.shape[1:]
        if None in sides or (positions := math.prod(sides)) > _MAX_POSITIONS:
            return super().convolution_op(inputs, kernel)
        shape = self.compute_output_shape(inputs.shape)[1:]
        is_under_kernel = shape[0] < self.kernel_size[0] or shape[1] < self.kernel_size[1]
        if not (is_under_kernel or (self.trainable and max(shape[:2]) <= _SMALL_SIDE)):
            return super().convolution_op(inputs, kernel)
        # A product with this matrix of zeros and ones has a far quicker gradient than slices have.
        one_hot = ops.reshape(ops.eye(positions), (positions, *sides, 1))
        options = self.kernel_size, self.strides, self.dilation_rate, self.padding
        selection = ops.reshape(ops.image.extract_patches(one_hot, *options), (positions, -1))
        patches = ops.matmul(
            ops.cast(ops.transpose(selection), inputs.dtype),
            ops.reshape(inputs, (-1, positions, channels)),
        )
        kernel = ops.reshape(kernel, (-1, self.filters))
        outputs = ops.matmul(ops.reshape(patches, (-1, kernel.shape[0])), kernel)
        return ops.reshape(outputs, (-1, *shape))


def with_quick_convolutions(model: keras.Model) -> keras.Model:
    """A model with the same weights in the same order, which have yet to be set."""
    if isinstance(model, keras.Sequential) or not any(map(_is_plain, model.layers)):
        return model
    paddings = _foldable(recorded(model)[0])

    def quick(layer: keras.Operation) -> keras.Operation:
        if layer in paddings.values():
            # The layer stays, since the order of the weights follows the graph's shape.
            return layers.ZeroPadding2D(0, name=layer.name)
        if not _is_plain(layer):
            return layer
        padding = "same" if layer in paddings else layer.padding
        return PatchConv2D.from_config(layer.get_config() | {"padding": padding})

    return keras.models.clone_model(model, clone_function=quick)


def _is_plain(layer: keras.Operation) -> bool:
    return type(layer) is layers.Conv2D and (layer.groups, layer.data_format) == (
        1,
        "channels_last",
    )


def _foldable(calls: list[Call]) -> dict[layers.Conv2D, layers.ZeroPadding2D]:
    """The convolutions that could pad by themselves, with the layers that now do it.

    Networks from PyTorch pad in a layer before, so that oneDNN has to multiply all the zeros too.
    """
    uses = Counter(id(each) for call in calls for each in (call.operation, *call.inputs))
    paddings = {id(c.outputs): c for c in calls if isinstance(c.operation, layers.ZeroPadding2D)}
    pairs = {}
    for call in calls:
        if _is_plain(layer := call.operation) and (before := paddings.get(id(call.inputs[0]))):
            halves = tuple(((size - 1) / 2,) * 2 for size in layer.kernel_size)
            if (
                before.operation.padding == halves
                and (layer.padding, *layer.strides, *layer.dilation_rate) == ("valid", 1, 1, 1, 1)
                and all(uses[id(each)] == 1 for each in (layer, before.operation, before.outputs))
            ):
                pairs[layer] = before.operation
    return pairs
