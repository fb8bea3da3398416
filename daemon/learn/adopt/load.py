"""Reading a user's model file: safely, in float32, and with plain tensors in and out."""

import json
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import keras
from keras import tree

from cueline.store.errors import CuelineError

_MAX_BYTES = 2 * 2**30
_CONFIG = "config.json"
_PRECISIONS = ("float16", "bfloat16", "float64", "mixed_float16", "mixed_bfloat16")
_OTHER_FORMATS = {
    ".onnx": "an ONNX model",
    ".tflite": "a LiteRT model",
    ".pb": "a TensorFlow SavedModel or graph",
    ".pt": "a PyTorch file",
    ".pth": "a PyTorch file",
}
_SAVE = "Save the Keras model with model.save('my.keras')."


class Pipeline(keras.layers.Pipeline):
    """Keras's Pipeline finds its output shape by tracing in training mode, which with AugMix takes
    minutes. The name must stay, as the saved weights are found by it."""

    def call(self, inputs: Any, training: bool = False, mask: Any = None) -> Any:
        return super().call(inputs, training, mask)


def load(path: Path) -> keras.Model:
    _require_keras_archive(path)
    try:
        model = _load_amended(path)
        inputs, outputs = model.inputs, model.outputs  # A model that was never built has none.
    except Exception as error:  # Keras raises a dozen types.
        raise CuelineError(
            f"{path.name} cannot be loaded ({cause(error)}). cueline runs no code from a model "
            "file, so it takes built Sequential and Functional models of Keras's own layers. "
            "Replace Lambda and custom layers, for instance with Rescaling or keras.ops."
        ) from None
    if len(inputs) != 1 or len(outputs) != 1:
        raise CuelineError(
            f"{path.name} must have one input and one output, not {len(inputs)} and {len(outputs)}."
        )
    return _unwrapped(model)


def cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:160]


def _require_keras_archive(path: Path) -> None:
    if path.is_file() and h5py.is_hdf5(path):
        raise CuelineError(
            f"{path.name} is an HDF5 file, but cueline adopts only the .keras format. "
            f"Load it in Keras first. {_SAVE}"
        )
    if path.is_dir() or path.suffix != ".keras":
        suffix = ".pb" if (path / "saved_model.pb").exists() else path.suffix.lower()
        kind = _OTHER_FORMATS.get(suffix, "a folder" if path.is_dir() else "another kind of file")
        raise CuelineError(
            f"{path.name} is {kind}, but cueline adopts only .keras files, as it must train the "
            f"model. {_SAVE}"
        )
    if not zipfile.is_zipfile(path):
        raise CuelineError(f"{path.name} is not a whole .keras file. {_SAVE}")
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
            raise CuelineError(f"{path.name} unpacks to over {_MAX_BYTES / 2**30:g} GiB.")


def _load_amended(path: Path) -> keras.Model:
    """A built layer cannot change its weights' type, so the configuration is changed first."""
    options = {"custom_objects": {"Pipeline": Pipeline}, "compile": False, "safe_mode": True}
    with zipfile.ZipFile(path) as archive, TemporaryDirectory() as folder:
        saved = json.loads(archive.read(_CONFIG))
        if (config := _amended(saved)) == saved:
            return keras.saving.load_model(path, **options)
        archive.extractall(folder)
        Path(folder, _CONFIG).write_text(json.dumps(config))
        return keras.saving.load_model(folder, **options)


def _amended(config: Any, is_dtype: bool = False) -> Any:
    """The configuration with our `Pipeline`, and with float32 under every key `dtype`."""
    if isinstance(config, dict):
        if (config.get("module"), config.get("class_name")) == ("keras.layers", "Pipeline"):
            config = config | {"registered_name": "Pipeline"}
        return {k: _amended(v, is_dtype or k == "dtype") for k, v in config.items()}
    if isinstance(config, list):
        return [_amended(item, is_dtype) for item in config]
    return "float32" if is_dtype and config in _PRECISIONS else config


def _unwrapped(model: keras.Model) -> keras.Model:
    """The model without any dict or list around its input and its output."""
    x = keras.Input(model.inputs[0].shape[1:])
    given = tree.pack_sequence_as(model.input, [x]) if isinstance(model, keras.Function) else x
    return keras.Model(x, tree.flatten(model(given))[0])
