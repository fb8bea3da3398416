"""A version as one plain Keras model, routing included, in a file that needs no cueline."""

import math
from pathlib import Path

import keras
import numpy as np
import onnx
from keras import KerasTensor, ops

from cueline.daemon.learn.networks.front_stage import FrontStages
from cueline.daemon.learn.networks.parts import Networks, stack
from cueline.daemon.learn.networks.serving_graphs import answering, quietly, to_onnx
from cueline.daemon.routing import distinct_slots
from cueline.daemon.stream.axis import Axis
from cueline.store.blobs import Blobs
from cueline.store.errors import CuelineError
from cueline.store.manifest import CANDIDATES, CONFIDENCE_POWER, MIN_WEIGHT, Front, Manifest, Spec

_NEVER = -1e30
"""A logit that gets no weight. Not every format can hold an infinite constant."""


def routed_model(blobs: Blobs, manifest: Manifest, by_context: bool = False) -> keras.Model:
    """A model that matches the server. With `by_context`, it has a `context` input too."""
    networks = Networks.load(blobs, manifest)
    inputs = [keras.Input(manifest.spec.shape, name="x")]
    features = networks.trunk(inputs[0])
    networks.cue.set_weights(blobs.get_weights(manifest.cue.weights))
    centres = list(manifest.cue.slots)
    logits = networks.cue(features)[:, : len(centres)]
    if by_context:
        inputs.append(keras.Input((1,), name="context"))
        centres, weights = _by_context(inputs[1], logits, manifest)
    else:
        weights = _likeliest(logits)
    spec = manifest.spec
    if not spec.task_type.gives_probabilities:  # Boxes cannot be averaged.
        weights = ops.one_hot(ops.top_k(weights, 1)[1][:, 0], weights.shape[1])
    models = [manifest.domains[centre].model_key for centre in centres]
    terms = []
    features_after: dict[Front | None, KerasTensor] = {None: features}
    for number, front in enumerate(dict.fromkeys(model.front for model in models if model.front)):
        stage = stack(f"front_{number}", manifest.spec.shape, [FrontStages(blobs).load(front)])
        features_after[front] = networks.trunk(stage(inputs[0]))
    for number, model in enumerate(dict.fromkeys(models)):
        own = networks.with_own_model()
        own.load_model(blobs.get_weights(model.model))
        output = answering(own, spec, f"model_{number}")(features_after[model.front])
        columns = [column for column, other in enumerate(models) if other == model]
        weight = ops.sum(ops.take(weights, columns, axis=1), axis=1)
        terms.append((ops.reshape(weight, (-1, *[1] * len(spec.output_shape))), output))
    total = _averaged(terms) if spec.task_type.gives_probabilities else _in_pixels(terms, spec)
    output = keras.layers.Identity(name=output_name(spec))(total)
    return keras.Model(inputs if by_context else inputs[0], output, name="cueline")


def output_name(spec: Spec) -> str:
    return "probabilities" if spec.task_type.gives_probabilities else "detections"


def write(model: keras.Model, path: Path) -> None:
    """Save the model in the format that the path's suffix names."""
    if path.suffix == ".keras":
        model.save(path)
        return
    specs = [keras.InputSpec("float32", x.shape, name=x.name) for x in model.inputs]
    zeros = [np.zeros((1, *x.shape[1:]), np.float32) for x in model.inputs]
    model(zeros if len(zeros) > 1 else zeros[0])  # Keras converts only a model that has run.
    try:
        with quietly():
            signature = [specs] if len(specs) > 1 else specs
            if path.suffix == ".onnx":
                converted = _with_output_name(to_onnx(model, signature, str(path)), model)
                path.write_bytes(converted.SerializeToString())
            else:
                model.export(str(path), "litert", verbose=False, input_signature=signature)
    except Exception as error:  # Converters raise many types.
        cause = str(error).strip().splitlines()[0][:200]
        raise CuelineError(f"{path.suffix} cannot hold this model ({cause}). Use .keras.") from None


def _with_output_name(converted: onnx.ModelProto, model: keras.Model) -> onnx.ModelProto:
    (output,), (name,) = converted.graph.output, model.output_names
    converted.graph.node.append(onnx.helper.make_node("Identity", [output.name], [name]))
    output.name = name
    return converted


def _averaged(terms: list[tuple[KerasTensor, KerasTensor]]) -> KerasTensor:
    first, *rest = (
        weight * ops.max(output, -1, keepdims=True) ** float(CONFIDENCE_POWER) * output
        for weight, output in terms
    )
    total = sum(rest, first)
    return total / ops.sum(total, -1, keepdims=True)


def _in_pixels(terms: list[tuple[KerasTensor, KerasTensor]], spec: Spec) -> KerasTensor:
    """The boxes of the one model whose weight is 1."""
    first, *rest = (weight * output for weight, output in terms)
    return keras.layers.Rescaling([*spec.shape[1::-1] * 2, 1, 1])(sum(rest, first))


def _likeliest(logits: KerasTensor) -> KerasTensor:
    top = ops.top_k(logits, min(CANDIDATES, logits.shape[1]))[0]
    weights = ops.exp(logits - top[:, :1])
    chosen = ops.logical_and(logits >= top[:, -1:], weights >= MIN_WEIGHT)
    return weights * ops.cast(chosen, "float32")


def _by_context(
    context: KerasTensor, logits: KerasTensor, manifest: Manifest
) -> tuple[list[float], KerasTensor]:
    """The domains that may answer and their weights, by the rule of `Router.by_context`."""
    owners, inside = _intervals(context, manifest)
    centres, table = np.array(list(manifest.domains))[owners].tolist(), distinct_slots(manifest)
    if not table.any():
        return centres, inside
    distinct = ops.matmul(inside, table[owners].astype(np.float32))
    alike = ops.max(_only(1.0 - distinct, logits), 1, keepdims=True)
    others = _only(distinct, logits)
    doubted = ops.cast(ops.max(others, 1, keepdims=True) > alike, "float32")
    scores = [alike + math.log(manifest.cue.odds), _only(doubted, others)]
    weights = _likeliest(ops.concatenate(scores, 1))
    weights = ops.concatenate([inside * weights[:, :1], weights[:, 1:]], 1)
    return [*centres, *manifest.cue.slots], weights


def _only(mask: KerasTensor, logits: KerasTensor) -> KerasTensor:
    return mask * logits + (1.0 - mask) * _NEVER


def _intervals(context: KerasTensor, manifest: Manifest) -> tuple[np.ndarray, KerasTensor]:
    """The domain of each interval of the axis, and a one-hot code of the context's interval."""
    axis, centres = Axis.of(manifest.spec), np.array(list(manifest.domains))
    stretches = axis.stretches(centres)
    if axis.period:
        context = context - ops.floor(context / axis.period) * axis.period
    # Rounding the edges up splits float32 contexts exactly as the server's float64 edges do.
    edges = stretches.edges.astype(np.float32)
    edges = np.where(edges < stretches.edges, np.nextafter(edges, np.inf), edges)
    largest = np.finfo(np.float32).max
    starts, ends = np.append(-largest, edges)[None], np.append(edges, largest)[None]
    inside = ops.logical_and(context >= starts, context < ends)
    return stretches.owners, ops.cast(inside, "float32")
