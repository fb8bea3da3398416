"""Splitting a user's model into a trunk, an encoder and a head with the same predictions."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
from keras import KerasTensor, layers, ops
from scipy.special import softmax

from cueline.daemon.learn.adopt.augmentation_layers import is_augmentation
from cueline.daemon.learn.adopt.layer_graph import Call, as_model, flatten
from cueline.daemon.learn.adopt.split import split
from cueline.daemon.learn.adopt.user_model import UserModel, likeliest_pixels
from cueline.daemon.learn.networks.builtin import cue_head
from cueline.daemon.learn.networks.freezing import unfreeze
from cueline.daemon.learn.networks.parts import Networks, chain, stack
from cueline.daemon.learn.training.loop import infer
from cueline.daemon.settings import PIXEL_RANGES, ModelSettings, Settings
from cueline.store.errors import CuelineError
from cueline.store.manifest import Spec
from cueline.store.records import Samples

_CHECK_SAMPLES, _RANGE_SAMPLES = 4, 64
_TOLERANCE = 0.02
"""The largest difference in probability between the original and the split model."""
_TO_PROBABILITY = ("softmax", "sigmoid")


@dataclass(frozen=True)
class Adopted:
    networks: Networks
    settings: ModelSettings
    """The user's settings, with the values that were detected filled in."""


def adopt(
    original: UserModel, spec: Spec, source: Samples | None, all_settings: Settings
) -> Adopted:
    settings = all_settings.model
    x = _trial_inputs(spec, source)
    ranges: list[str] = [settings.pixels or "0:255"]
    if settings.pixels is None and source and spec.is_image:
        ranges = list(PIXEL_RANGES)
    expected = {pixels: original.outputs(x, pixels) for pixels in ranges}

    scaling = layers.Rescaling(1.0, name="pixel_range")
    start = keras.Input(spec.shape)
    calls = flatten(_with_preprocessing(original, spec, scaling), start, _prepared)
    calls, finish, is_probability = _to_logits(calls, expected[ranges[0]], original.name)
    trunk, head = split(calls, settings.trunk_end, settings.encoder_end)
    trunk = head if all_settings.learn.frozen_trunk else trunk
    operations = [call.operation for call in calls]
    unfreeze(operations[trunk:head], operations[head:])

    def networks(pixels: str) -> Networks:
        scaling.scale, scaling.offset = PIXEL_RANGES[pixels]
        return _networks(calls, start, trunk, head, finish)

    pixels = ranges[0]
    if source and source.y is not None and len(ranges) > 1:
        some = source[np.random.default_rng(0).permutation(len(source))[:_RANGE_SAMPLES]]
        assert some.y is not None
        pixels = likeliest_pixels({p: _logits(networks(p), some.x) for p in ranges}, some.y)
    adopted = networks(pixels)
    _require_same(adopted, spec, x, _probabilities(expected[pixels], is_probability), original.name)
    ends = {"trunk_end": trunk, "encoder_end": head}
    found = {key: calls[end - 1].operation.name for key, end in ends.items()}
    return Adopted(adopted, settings.model_copy(update=found | {"pixels": pixels}))


def _trial_inputs(spec: Spec, source: Samples | None) -> np.ndarray:
    if source:
        return source.x[:_CHECK_SAMPLES]
    x = np.random.default_rng(0).random((_CHECK_SAMPLES, *spec.shape))
    return x * 255 if spec.is_image else x


def _with_preprocessing(original: UserModel, spec: Spec, scaling: keras.Layer) -> keras.Model:
    shape = original.input_shape(spec.shape)
    reshaping = [layers.Reshape(shape)] if shape != spec.shape else []
    return stack(None, spec.shape, [scaling, *reshaping, original.model])


def _prepared(operation: keras.Operation, args: tuple) -> keras.Operation | None:
    # Augmentation does nothing in inference, and in training would imitate a drift.
    if is_augmentation(operation, args):
        return None
    if isinstance(operation, layers.Normalization):
        return _as_rescaling(operation)
    return operation


def _as_rescaling(layer: layers.Normalization) -> keras.Layer:
    """Normalization does not notice when its weights are set, and does not convert to ONNX."""
    mean, variance = (
        ops.convert_to_numpy(v)[0].astype(float) for v in (layer.mean, layer.variance)
    )
    spread = np.maximum(np.sqrt(variance), keras.config.epsilon())
    scale, offset = (spread, mean) if layer.invert else (1 / spread, -mean / spread)
    return layers.Rescaling(scale.tolist(), offset.tolist(), name=layer.name)


def _to_logits(
    calls: list[Call], outputs: np.ndarray, name: str
) -> tuple[list[Call], Callable[[KerasTensor], KerasTensor], bool]:
    """Remove a final softmax or sigmoid.

    Return the calls, a function from their output to logits, and if `outputs` are probabilities.
    """
    last = calls[-1].operation
    activation = getattr(getattr(last, "activation", None), "__name__", type(last).__name__.lower())
    binary = outputs.shape[-1] == 1
    if activation == "sigmoid" and not binary:
        raise CuelineError(
            f"{name} ends in several sigmoids, but cueline needs one class for each."
        )
    if activation in _TO_PROBABILITY and hasattr(last, "activation"):
        last.activation = keras.activations.linear
    elif activation in _TO_PROBABILITY:
        calls = calls[:-1]
    elif not binary and outputs.min() >= 0 and np.allclose(outputs.sum(-1), 1, atol=_TOLERANCE):
        return calls, lambda probabilities: ops.log(probabilities + 1e-30), True

    def finish(logits: KerasTensor) -> KerasTensor:
        return ops.concatenate([logits * 0.0, logits], -1) if binary else logits

    return calls, finish, activation in _TO_PROBABILITY


def _probabilities(outputs: np.ndarray, is_probability: bool) -> np.ndarray:
    if outputs.shape[-1] == 1:
        outputs = np.concatenate([1 - outputs if is_probability else 0 * outputs, outputs], -1)
    return outputs if is_probability else softmax(outputs, axis=-1)


def _networks(
    calls: list[Call],
    start: KerasTensor,
    trunk: int,
    head: int,
    finish: Callable[[KerasTensor], KerasTensor],
) -> Networks:
    tensors = [start, *(call.outputs for call in calls)]
    # The trunk's output may have any scale, so the cue head normalises it. Weights in that layer
    # would need gradients at the full size of the input, which costs more than all the rest.
    first = [layers.BatchNormalization(momentum=0.9, center=False, scale=False)]
    shape = tensors[trunk].shape[1:]
    if len(shape) == len(start.shape[1:]) == 3 and (enlarged := shape[0] // start.shape[1]) > 1:
        first.insert(0, layers.AveragePooling2D(min(enlarged, shape[1])))
    return Networks(
        as_model("trunk", calls[:trunk], start),
        as_model("encoder", calls[trunk:head], tensors[trunk]),
        as_model("head", calls[head:], tensors[head], finish),
        cue_head(shape, *first),
    )


def _logits(networks: Networks, x: np.ndarray) -> np.ndarray:
    return infer(chain(networks.trunk, networks.encoder, networks.head), x)


def _require_same(
    networks: Networks, spec: Spec, x: np.ndarray, expected: np.ndarray, name: str
) -> None:
    if expected.shape[1:] != spec.output_shape:
        raise CuelineError(
            f"{name} gives {list(expected.shape[1:])} for a sample, not {list(spec.output_shape)}."
        )
    if not np.allclose(softmax(_logits(networks, x), axis=-1), expected, atol=_TOLERANCE):
        raise CuelineError(f"{name} answers differently once it is split, so it cannot be adopted.")
