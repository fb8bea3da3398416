"""The quicker form of a convolution's zero padding, for learning. Outputs stay the same."""

from collections import Counter

import keras
from keras import layers

from cueline.daemon.learn.adopt.layer_graph import recorded
from cueline.daemon.learn.networks.parts import Networks


def with_folded_padding(networks: Networks) -> Networks:
    """A copy in which convolutions pad by themselves where they can. Its model is not loaded.

    Networks from PyTorch pad in a layer before, so that oneDNN has to multiply all the zeros too.
    """
    if not _foldable(networks.encoder):
        return networks
    copy = networks.with_own_model()
    for padding, convolution in _foldable(copy.encoder):
        # The layer stays, since the order of the weights follows the graph's shape.
        padding.padding, convolution.padding = ((0, 0), (0, 0)), "same"
    return copy.with_own_model()


def is_slow_to_train(kernel: int, sides: tuple[int | None, ...]) -> bool:
    """With "same" on a map smaller than the kernel, oneDNN's gradient takes 50 times as long."""
    return any(side and side < kernel for side in sides)


def _foldable(model: keras.Model) -> list[tuple[layers.ZeroPadding2D, layers.Conv2D]]:
    if isinstance(model, keras.Sequential):
        return []
    calls, _ = recorded(model)
    uses = Counter(id(each) for call in calls for each in (call.operation, *call.inputs))
    paddings = {id(c.outputs): c for c in calls if isinstance(c.operation, layers.ZeroPadding2D)}
    pairs = []
    for call in calls:
        if type(layer := call.operation) is layers.Conv2D and (
            before := paddings.get(id(call.inputs[0]))
        ):
            halves = tuple(((size - 1) / 2,) * 2 for size in layer.kernel_size)
            sides = before.inputs[0].shape[1:3]
            if (
                before.operation.padding == halves
                and (layer.padding, *layer.strides, *layer.dilation_rate) == ("valid", 1, 1, 1, 1)
                and all(uses[id(each)] == 1 for each in (layer, before.operation, before.outputs))
                and not (layer.trainable and is_slow_to_train(max(layer.kernel_size), sides))
            ):
                pairs.append((before.operation, layer))
    return pairs
