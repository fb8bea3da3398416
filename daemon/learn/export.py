"""ONNX graphs without weights. They are exported once; each version only adds weights."""

import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx

from cueline.daemon.hush import hushed
from cueline.daemon.learn.networks import Networks, chain
from cueline.store.blobs import weight_name


def export_graphs(networks: Networks) -> dict[str, bytes]:
    model = chain(networks.encoder, networks.head, keras.layers.Softmax())
    return {"trunk": _graph(networks.trunk), "model": _graph(model), "cue": _graph(networks.cue)}


class _WeightsAsInputs(keras.Model):
    """Keeps the converter from folding this version's weights into the graph."""

    def __init__(self, network: keras.Model) -> None:
        super().__init__(name="exported")
        self.network = network

    def call(self, inputs: list[Any]) -> Any:
        x, *weights = inputs
        with keras.StatelessScope(list(zip(self.network.weights, weights, strict=True))):
            return self.network(x, training=False)


def _graph(network: keras.Model) -> bytes:
    weights = network.get_weights()
    shapes = {"x": network.input_shape} | {weight_name(i): w.shape for i, w in enumerate(weights)}
    signature = [keras.InputSpec("float32", shape, name=name) for name, shape in shapes.items()]
    wrapper = _WeightsAsInputs(network)
    wrapper([np.zeros((1, *network.input_shape[1:]), np.float32), *weights])
    with tempfile.TemporaryDirectory() as folder, hushed():
        path = str(Path(folder) / "graph.onnx")
        wrapper.export(path, format="onnx", verbose=False, input_signature=[signature])
        model = onnx.load(path)
    # As external data, not inputs, the runtime can pack the weights once when it loads them.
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
