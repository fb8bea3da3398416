"""Exports the serving graphs, once and without weights. Each version binds its own weights."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx

from cueline.daemon.graph_runner import Graph
from cueline.daemon.learn.networks.parts import Networks
from cueline.daemon.learn.tasks.registry import task_of
from cueline.daemon.quiet_stderr import quiet_stderr
from cueline.store.blobs import weight_name
from cueline.store.manifest import Spec

_TOLERANCE = 1e-3
_COLOURS = 3


def export_graphs(networks: Networks, spec: Spec) -> dict[str, bytes]:
    return {
        "trunk": export_graph(networks.trunk),
        "model": export_model(networks, spec),
        "cue": export_graph(networks.cue),
    }


def export_model(networks: Networks, spec: Spec) -> bytes:
    """Rounding may swap two boxes, so a detector's graph cannot be compared value by value."""
    return export_graph(answering(networks, spec), spec.task_type.gives_probabilities)


def answering(networks: Networks, spec: Spec, name: str | None = None) -> keras.Model:
    """From the trunk's output to the model's."""
    x = keras.Input(networks.encoder.input_shape[1:])
    return keras.Model(x, task_of(spec).activation(networks.head(networks.encoder(x))), name=name)


class _Opaque(keras.Model):
    """Hides a model's parts, since Keras's export would trace each nested model once more."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__(name=model.name)
        self._run, self.built = model.__call__, True

    def call(self, inputs: Any) -> Any:
        return self._run(inputs)


def to_onnx(model: keras.Model, signature: list, scratch: str) -> onnx.ModelProto:
    _Opaque(model).export(scratch, "onnx", verbose=False, input_signature=signature)
    converted = onnx.load(scratch)
    # Resize scales are rounded, and floor(3 * 1.6666666) is 4, not 5. So round them up.
    scales = {node.input[2] for node in converted.graph.node if node.op_type == "Resize"}
    for tensor in converted.graph.initializer:
        if tensor.name in scales:
            old = onnx.numpy_helper.to_array(tensor)
            new = np.where(old % 1, np.nextafter(old, np.inf), old)
            tensor.CopyFrom(onnx.numpy_helper.from_array(new, tensor.name))
    return converted


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the converters, which log even the errors that their callers handle."""
    logging.disable(logging.ERROR)
    try:
        with quiet_stderr():
            yield
    finally:
        logging.disable(logging.NOTSET)


class _WeightsAsInputs(keras.Model):
    """Keeps the converter from folding this version's weights into the graph."""

    def __init__(self, network: keras.Model) -> None:
        super().__init__(name="exported")
        self.network = network

    def call(self, inputs: list[Any]) -> Any:
        x, *weights = inputs
        with keras.StatelessScope(list(zip(self.network.weights, weights, strict=True))):
            return self.network(x, training=False)


def export_graph(network: keras.Model, compare: bool = True) -> bytes:
    """An ONNX graph if it reproduces the network's outputs, and otherwise a zipped SavedModel."""
    weights = network.get_weights()
    shapes = {"x": network.input_shape} | {weight_name(i): w.shape for i, w in enumerate(weights)}
    signature = [keras.InputSpec("float32", shape, name=name) for name, shape in shapes.items()]
    wrapper = _WeightsAsInputs(network)
    x = np.random.default_rng(0).random((2, *network.input_shape[1:]), np.float32)
    expected = keras.ops.convert_to_numpy(wrapper([x, *weights]))
    tolerance = _TOLERANCE * max(1, np.abs(expected).max())
    with tempfile.TemporaryDirectory() as folder, quietly():
        path = str(Path(folder) / "graph.onnx")
        with suppress(Exception):  # The converter and the runtime share no type of error.
            _widen_constants(converted := to_onnx(wrapper, [signature], path))
            graph = _with_external_weights(converted, shapes)
            found = Graph(graph, weights, threads=0)(x)
            if not compare or np.allclose(found, expected, 0, tolerance, True):
                return graph
        path = str(Path(folder) / "saved")
        wrapper.export(path, "tf_saved_model", verbose=False, input_signature=[signature])
        return Path(shutil.make_archive(path, "zip", path)).read_bytes()


def _widen_constants(model: onnx.ModelProto) -> None:
    """Repeat each colour's scale and offset along a whole row of the image.

    ONNX Runtime takes ten times as long to broadcast them pixel by pixel.
    """
    graph = onnx.shape_inference.infer_shapes(model).graph
    shapes = {v.name: v.type.tensor_type.shape.dim for v in (*graph.input, *graph.value_info)}
    colours = {t.name: t for t in graph.initializer if t.dims == [_COLOURS]}
    for node in model.graph.node:
        if node.op_type in ("Add", "Sub", "Mul", "Div") and node.input[1] in colours:
            image = shapes.get(node.input[0], ())
            if len(image) == 4 and (width := image[2].dim_value):
                row = np.tile(onnx.numpy_helper.to_array(colours[node.input[1]]), (width, 1))
                node.input[1] = f"{node.name}/row"
                model.graph.initializer.append(onnx.numpy_helper.from_array(row, node.input[1]))


def _with_external_weights(model: onnx.ModelProto, shapes: dict[str, tuple[int, ...]]) -> bytes:
    """Turn the weight inputs into external data, which the runtime packs once at load time."""
    for weight in model.graph.input[1:]:
        placeholder = model.graph.initializer.add(
            name=weight.name,
            dims=shapes[weight.name],
            data_type=onnx.TensorProto.FLOAT,
            data_location=onnx.TensorProto.EXTERNAL,
        )
        placeholder.external_data.add(key="location", value="bound-at-load")
    del model.graph.input[1:]
    return model.SerializeToString()
