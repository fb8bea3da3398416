"""The JSON bodies of the Open Inference Protocol (KServe V2)."""

import array
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from cueline.daemon.serve.router import Prediction, Router
from cueline.daemon.stream import validate
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec

_WHOLE = {
    f"{sign}INT{bits}": np.iinfo(f"{sign.lower()}int{bits}")
    for sign in ("", "U")
    for bits in (8, 16, 32, 64)
}
_DATATYPES = ("FP16", "FP32", "FP64", *_WHOLE)
_OUTPUTS = ("label", "probabilities", "domain")
_JSON_TYPES: dict[type, str] = {str: "text", list: "uneven nesting", dict: "an object"}
_NOT_A_NUMBER = re.compile(r"-?(NaN|Infinity)")


@dataclass(frozen=True)
class Request:
    x: np.ndarray
    context: np.ndarray | None
    outputs: tuple[str, ...]
    id: str | None


def parse(message: Any, spec: Spec) -> Request:
    if not isinstance(message, dict):
        raise BadInputError("The request must be a JSON object with a list of 'inputs'.")
    tensors = _by_name(message, "inputs", ("x", "context"))
    if "x" not in tensors:
        raise BadInputError("The request has no input named 'x'.")
    x = validate.inputs(_tensor(tensors["x"]), spec.shape)
    context = tensors.get("context")
    if not isinstance(request_id := message.get("id"), str | None):
        raise BadInputError("id must be text.")
    return Request(
        x,
        None if context is None else validate.contexts(_tensor(context), len(x)),
        tuple(_by_name(message, "outputs", _OUTPUTS)) or _OUTPUTS,
        request_id,
    )


def response(name: str, version: int, request: Request, prediction: Prediction) -> bytes:
    outputs = []
    for output in request.outputs:
        values = getattr(prediction, output)
        datatype = _datatype(values)
        data = values.tolist() if datatype == "BYTES" else values.ravel()
        outputs.append({"name": output, "datatype": datatype, "shape": values.shape, "data": data})
    message = {"model_name": name, "model_version": str(version), "outputs": outputs}
    if request.id is not None:
        message["id"] = request.id
    return orjson.dumps(message, option=orjson.OPT_SERIALIZE_NUMPY)


def metadata(name: str, router: Router) -> dict[str, Any]:
    def tensor(name: str, datatype: str, *shape: int) -> dict[str, Any]:
        return {"name": name, "datatype": datatype, "shape": [-1, *shape]}

    spec = router.spec
    return {
        "name": name,
        "versions": [str(router.version)],
        "platform": "onnxruntime_onnx",
        "inputs": [
            tensor("x", "UINT8" if spec.is_image else "FP32", *spec.shape),
            tensor("context", "FP64"),
        ],
        "outputs": [
            tensor("label", _datatype(router.classes), *spec.output_shape[:-1]),
            tensor("probabilities", "FP32", *spec.output_shape),
            tensor("domain", "FP64"),
        ],
    }


def _datatype(values: np.ndarray) -> str:
    return {"l": "INT64", "q": "INT64", "f": "FP32", "d": "FP64"}.get(values.dtype.char, "BYTES")


def decode(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        if word := _NOT_A_NUMBER.match(error.doc, error.pos):
            raise BadInputError(f"The request holds {word[0]}. Values must be finite.") from None
        raise BadInputError(f"The request is not valid JSON: {error}.") from None


def _by_name(message: dict[str, Any], key: str, known: tuple[str, ...]) -> dict[str, dict]:
    entries = message.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise BadInputError(f"{key} must be a list of objects.")
    named = {}
    for entry in entries:
        if (name := entry.get("name")) not in known:
            raise BadInputError(f"{name!r:.80} is not one of the {key}: {', '.join(known)}.")
        if name in named:
            raise BadInputError(f"{name!r} is given twice among the {key}.")
        named[name] = entry
    return named


def _tensor(tensor: dict[str, Any]) -> np.ndarray:
    name, shape, datatype = tensor["name"], tensor.get("shape"), tensor.get("datatype")
    if datatype not in _DATATYPES:
        raise BadInputError(f"{name} has datatype {datatype!r:.80}; use {', '.join(_DATATYPES)}.")
    if (
        not isinstance(shape, list)
        or len(shape) > 8
        or not all(type(n) is int and n > 0 for n in shape)
    ):
        raise BadInputError(f"{name} has shape {shape!r:.80}; give a list of positive integers.")
    values = _values(name, tensor.get("data"))
    if values.size != math.prod(shape):
        raise BadInputError(f"{name} has shape {shape}, but its data holds {values.size} values.")
    if values.ndim > 1 and values.squeeze().shape != tuple(n for n in shape if n > 1):
        raise BadInputError(f"{name} has shape {shape}, but is nested as {list(values.shape)}.")
    limits = _WHOLE.get(datatype)
    if limits and (values != np.rint(values).clip(limits.min, limits.max)).any():
        raise BadInputError(f"{name} holds values that its datatype {datatype} cannot.")
    return values.astype(limits.dtype if limits else float, copy=False).reshape(shape)


def _values(name: str, data: Any) -> np.ndarray:
    if not isinstance(data, list):
        raise BadInputError(f"{name} has no list of data.")
    nested = np.array(data, dtype=object) if data and isinstance(data[0], list) else None
    flat = data if nested is None else nested.ravel().tolist()
    try:
        values = np.frombuffer(
            array.array("d", flat)
        )  # Unlike NumPy, it takes no text for numbers.
    except TypeError:
        wrong = next(value for value in flat if not isinstance(value, int | float))
        what = _JSON_TYPES.get(type(wrong), "null (NaN)")
        raise BadInputError(f"{name} holds {what}, but its type calls for numbers.") from None
    return values if nested is None else values.reshape(nested.shape)
