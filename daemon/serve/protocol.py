"""The messages of the Open Inference Protocol (KServe V2), with its binary tensor extension."""

import re
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import orjson

from cueline.daemon.serve import schemas, tensors
from cueline.daemon.serve.router import Router
from cueline.daemon.settings import DataSettings
from cueline.daemon.stream import frames, unix, validate
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec
from cueline.store.records import Samples

JSON_LENGTH = "inference-header-content-length"
"""The header that says where a body's JSON ends and its binary tensors begin."""
_INPUTS = get_args(schemas.InputName)
_NOT_A_NUMBER = re.compile(r"-?(NaN|Infinity)")
_MAX_LISTS = 2**20
"""This bounds memory: an empty list takes 2 bytes in JSON but 56 in Python."""


@dataclass(slots=True)
class ReplyOptions:
    outputs: dict[Any, bool]
    """Maps each named output to whether it is to be sent as binary."""
    id: str | None


Unpacked = tuple[Samples, np.ndarray | None, ReplyOptions]
"""A request's inputs, its unparsed context, and its reply options."""


@dataclass(slots=True)
class Reply:
    body: bytes
    json_length: int | None = None
    """Set if binary tensors follow the JSON."""


def unpack(body: bytes, json_length: int | None, spec: Spec) -> Unpacked:
    """Parse a request but for its contexts, since `contexts` is slow for times given as text."""
    if json_length is None:
        return unpack_message(decode(body), spec)
    if json_length > len(body):
        raise BadInputError("Inference-Header-Content-Length is longer than the body.")
    return unpack_message(decode(body[:json_length]), spec, memoryview(body)[json_length:])


def samples_of(request: Unpacked, spec: Spec, data: DataSettings) -> Samples:
    samples, context, _ = request
    if context is None:
        return samples
    return replace(samples, context=contexts(context, len(samples), spec, data))


def unpack_message(message: Any, spec: Spec, binary: memoryview | None = None) -> Unpacked:
    if not isinstance(message, dict):
        raise BadInputError("The request must be a JSON object with a list of 'inputs'.")
    inputs = _inputs(_by_name(message, "inputs", _INPUTS), binary or memoryview(b""))
    if "x" not in inputs:
        raise BadInputError("The request has no input named 'x'.")
    samples = frames.samples(inputs["x"], spec.shape, spec.layout, spec.task_type)
    return samples, inputs.get("context"), _reply_options(message, spec)


def _reply_options(message: dict[str, Any], spec: Spec) -> ReplyOptions:
    if (request_id := message.get("id")) is not None and not isinstance(request_id, str):
        raise BadInputError("id must be text.")
    default = bool(_parameters(message).get("binary_data_output"))
    known = ("label", *_own_outputs(spec), "domain", "covered")
    outputs = {}
    for name, output in _by_name(message, "outputs", known).items():
        if (parameters := _parameters(output)).get("classification"):
            raise BadInputError("The classification extension is not supported. Ask for 'label'.")
        outputs[name] = bool(parameters.get("binary_data", default))
    return ReplyOptions(outputs or dict.fromkeys(known, default), request_id)


def reply(name: str, version: int, options: ReplyOptions, arrays: dict[str, Any]) -> Reply:
    outputs, parts = [], []
    for output, binary in options.outputs.items():
        values = arrays[output]
        datatype = tensors.datatype(values)
        tensor: schemas.OutputTensor = {"name": output, "datatype": datatype, "shape": values.shape}
        if binary:
            parts.append(tensors.to_binary(values))
            tensor["parameters"] = {"binary_data_size": len(parts[-1])}
        else:
            tensor["data"] = values.ravel().tolist() if values.dtype.kind == "U" else values.ravel()
        outputs.append(tensor)
    message: schemas.InferAnswer = {
        "model_name": name,
        "model_version": str(version),
        "outputs": outputs,
    }
    if options.id is not None:
        message["id"] = options.id
    text = orjson.dumps(message, option=orjson.OPT_SERIALIZE_NUMPY)
    return Reply(b"".join([text, *parts]), len(text)) if parts else Reply(text)


def metadata(name: str, router: Router) -> schemas.ModelMetadata:
    def tensor(name: str, datatype: str, *shape: int) -> schemas.TensorMetadata:
        return {"name": name, "datatype": datatype, "shape": [-1, *shape]}

    spec = router.spec
    names = {"classes": spec.classes, "columns": spec.layout.inputs}
    shape = (-1, -1, spec.shape[-1]) if spec.task_type.label_format == "boxes" else spec.shape
    numbers = "FP64" if spec.layout.offsets else "FP32"
    return {
        "name": name,
        "versions": [str(router.version)],
        "platform": router.trunk.platform,
        "inputs": [
            tensor("x", "UINT8" if spec.is_image else numbers, *shape),
            tensor("context", "FP64") | {"optional": True},
        ],
        "outputs": [
            tensor(
                "label", tensors.datatype(router.classes), *spec.task_type.label_shape(spec.shape)
            ),
            *(tensor(name, "FP32", *shape) for name, shape in _own_outputs(spec).items()),
            tensor("domain", "FP64"),
            tensor("covered", "BOOL"),
        ],
        "parameters": {
            key: orjson.dumps(values).decode() for key, values in names.items() if values
        },
    }


def decode(body: bytes) -> Any:
    lists = body.count(b"[") + body.count(b"{") if len(body) > _MAX_LISTS else 0
    if lists > _MAX_LISTS and lists > len(body) // 7:
        raise BadInputError("The request has too many lists. Send its data flat, or as binary.")
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        if word := _NOT_A_NUMBER.match(error.doc, error.pos):
            raise BadInputError(f"The request holds {word[0]}. Values must be finite.") from None
        if not body[:64].lstrip().startswith((b"{", b"[")):
            raise BadInputError("The request is not valid JSON. Send files to /predict.") from None
        second = error.colno == 1 and error.doc.startswith("{", error.pos)
        lines = " For JSON Lines, add ?name=rows.jsonl to /predict or /ingest." * second
        raise BadInputError(f"The request is not valid JSON: {error}.{lines}") from None


def contexts(values: np.ndarray, count: int, spec: Spec, data: DataSettings) -> np.ndarray:
    if values.dtype != object:
        values = validate.contexts(values, count)
        if spec.layout.context_kind != "times" and not (spec.period and values.max() >= unix.FIRST):
            return values
    from cueline.daemon.stream import files  # The readers are slow to import.

    if values.dtype != object:
        return files.decode_moments(values, spec, data)
    return validate.contexts(files.decode_contexts(values.ravel().tolist(), spec, data), count)


def _own_outputs(spec: Spec) -> dict[Any, tuple[int, ...]]:
    return spec.task_type.named_shapes(spec.shape, len(spec.classes))


def _inputs(named: dict[str, dict], binary: memoryview) -> dict[str, np.ndarray]:
    """Binary tensors follow one another in the order of the inputs."""
    found = {}
    for name, tensor in named.items():
        raw = None
        if (size := _parameters(tensor).get("binary_data_size")) is not None:
            if type(size) is not int or not 0 <= size <= len(binary):
                raise BadInputError(
                    f"{name} has binary_data_size {size!r:.80}, but {len(binary)} bytes are left "
                    "after the JSON, whose length Inference-Header-Content-Length must give."
                )
            raw, binary = binary[:size], binary[size:]
        found[name] = tensors.decode(tensor, raw, may_be_text=name == "context")
    if len(binary):
        raise BadInputError(f"{len(binary)} bytes at the end of the request belong to no input.")
    return found


def _parameters(entry: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(parameters := entry.get("parameters") or {}, dict):
        raise BadInputError("parameters must be an object.")
    return parameters


def _by_name(message: dict[str, Any], key: str, known: tuple[Any, ...]) -> dict[Any, dict]:
    entries, named = message.get(key) or [], {}
    for entry in entries if isinstance(entries, list) else [None]:
        if not isinstance(entry, dict):
            raise BadInputError(f"{key} must be a list of objects.")
        if (name := entry.get("name")) not in known:
            raise BadInputError(f"{name!r:.80} is not one of the {key}: {', '.join(known)}.")
        if name in named:
            raise BadInputError(f"{name!r} is given twice among the {key}.")
        named[name] = entry
    return named
