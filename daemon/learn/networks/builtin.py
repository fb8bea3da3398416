"""The default networks, which `init` trains unless it adopts a model."""

import keras
import numpy as np
from keras import layers

from cueline.daemon.learn.networks.architectures import vector_encoder
from cueline.daemon.learn.networks.parts import CUE_SLOTS, Networks, stack
from cueline.daemon.learn.networks.resnet import ResNet
from cueline.daemon.learn.tasks.registry import task_of
from cueline.store.errors import CuelineError
from cueline.store.manifest import Spec

_CUE_FILTERS = (8, 16, 32, 48, 64)
_CUE_SIDE = 128
"""The cue head shrinks images that have twice this side or more."""


def default_networks(
    spec: Spec, source: np.ndarray, frozen_trunk: bool, backbone: ResNet | None = None
) -> Networks:
    body, last = task_of(spec).default_layers(spec.shape)
    scaling = backbone.scaling(spec.shape[-1]) if backbone else _scaling(spec, source)
    body = [_on_backbone(spec, backbone)] if backbone else body
    shared, adapted = (body, [layers.Identity()]) if frozen_trunk else ([], body)
    trunk = stack("trunk", spec.shape, [scaling, *shared])
    # A backbone is the encoder itself, since normalisation layers are not sought in nested models.
    is_flat = backbone and not frozen_trunk
    encoder = body[0] if is_flat else stack("encoder", trunk.output_shape[1:], adapted)
    head = stack("head", encoder.output_shape[1:], last)
    return Networks(trunk, encoder, head, cue_head(trunk.output_shape[1:]))


def _on_backbone(spec: Spec, backbone: ResNet) -> keras.Model:
    image = keras.Input(spec.shape)
    try:
        return keras.Model(image, task_of(spec).on_backbone(backbone, image), name="encoder")
    except KeyError, ValueError:
        raise CuelineError(
            "These weights are not those of a plain ResNet from timm, such as resnet18.a1_in1k."
        ) from None


def cue_head(shape: tuple[int, ...], *first: keras.Layer) -> keras.Model:
    if len(shape) == 3 and (step := min(max(shape[:2]) // _CUE_SIDE, *shape[:2])) > 1:
        first = (layers.AveragePooling2D(step), *first)
    # ELU, because ReLU units die while the first domains are too alike to tell apart.
    body = vector_encoder(shape, _CUE_FILTERS, 64, "elu")
    return stack("cue", shape, [*first, *body, layers.Dense(CUE_SLOTS)])


def _scaling(spec: Spec, source: np.ndarray) -> keras.Layer:
    if spec.is_image:
        # Dim sources get the same range as bright ones.
        return layers.Rescaling(1 / max(float(source.max()), 1.0))
    mean, std = source.mean(0, dtype=float), source.std(0, dtype=float)
    # A column that is constant in the source gets scale 0, so it cannot affect predictions.
    scale = np.divide(1, std, out=np.zeros_like(std), where=np.ptp(source, axis=0) > 0)
    return layers.Rescaling(scale.tolist(), (-mean * scale).tolist())
