"""The routes as an OpenAPI document, and that document as a page that needs nothing else."""

import json
import math
import re
from html import escape
from typing import Any

from cueline.daemon.serve import protocol, tensors
from cueline.daemon.serve.http.messages import Route
from cueline.daemon.serve.router import Router

Schema = dict[str, Any]
_TEXT, _NUMBER, _WHOLE = ({"type": kind} for kind in ("string", "number", "integer"))
_MAX_EXAMPLE_VALUES = 1_024
_QUERIES = {
    "context": "The context of all samples: a number or a time. It overrules their own.",
    "name": "The file's name, for a time in it, or to tell a table's format.",
    "version": "Another version than the live one.",
}
_MEDIA = {"metrics": "text/plain", "docs": "text/html"}
_STYLE = """body{font:16px/1.5 system-ui;max-width:52rem;margin:2rem auto;padding:0 1rem}
h2{font:600 1.05rem monospace;margin:2rem 0 0}p{margin:.3rem 0}summary{cursor:pointer}
pre{background:#8882;padding:.6rem;overflow:auto;max-height:20rem}:root{color-scheme:light dark}"""


def document(routes: list[Route], name: str, release: str, router: Router) -> Schema:
    paths = {
        route.path: {route.method.lower(): _operation(route, name, router)} for route in routes
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "cueline", "version": release},
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def page(schema: Schema) -> str:
    parts = [
        '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">',
        f"<title>cueline API</title><style>{_STYLE}</style><h1>cueline API</h1>",
        '<p>Every failure is <code>{"error": "…"}</code>. '
        'For tools: <a href="openapi.json">openapi.json</a>.</p>',
    ]
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            parts += [f"<h2>{method.upper()} {escape(path)}</h2>", *_described(operation)]
    return "\n".join(parts)


def _described(operation: Schema) -> list[str]:
    lines = [operation["summary"], *["Needs the token."] * ("security" in operation)]
    lines += [
        f"{p['name']} (in the {p['in']}): {p['description']}" for p in operation["parameters"]
    ]
    body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
    answer = next(iter(operation["responses"]["200"]["content"].values()))
    blocks = {
        "Example body": "example" in body and json.dumps(body["example"]),
        "Body": body and json.dumps(body["schema"], indent=2),
        "Answer": "schema" in answer and json.dumps(answer["schema"], indent=2),
    }
    return [f"<p>{escape(line)}</p>" for line in lines] + [
        f"<details><summary>{title}</summary><pre>{escape(text)}</pre></details>"
        for title, text in blocks.items()
        if text
    ]


def _operation(route: Route, name: str, router: Router) -> Schema:
    kind = route.handler.__name__
    variables: dict[str, tuple[Schema, Any]] = {
        "name": ({"enum": [name]} | _TEXT, f"The model's name, {name}."),
        "version": ({"minimum": 1, "examples": [router.version]} | _WHOLE, "A version's number."),
    }
    parameters: list[Schema] = [
        {
            "name": key,
            "in": "path",
            "required": True,
            "schema": variables[key][0],
            "description": variables[key][1],
        }
        for key in re.findall(r"{(\w+)}", route.path)
    ]
    queries = {"predict": _QUERIES, "ingest": ("context", "name")}.get(kind, ())
    parameters += [
        {"name": key, "in": "query", "schema": _TEXT, "description": _QUERIES[key]}
        for key in queries
    ]
    failure = {"application/json": {"schema": _object(error=_TEXT)}}
    operation: Schema = {
        "summary": route.handler.__doc__,
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done.", "content": _answer(kind)},
            "default": {"description": "Why it failed.", "content": failure},
        },
    }
    if route.method == "POST":
        operation["requestBody"] = {"required": True, "content": _body(kind, router)}
    return operation | ({"security": [{"token": []}]} if route.changes else {})


def _body(kind: str, router: Router) -> Schema:
    spec = router.spec
    if kind == "infer":
        tensor = _tensor(("x", "context"))
        schema = _object(inputs=_list(tensor))
        schema["properties"] |= {
            "id": _TEXT,
            "outputs": _list(_object(name={"enum": protocol.OUTPUTS})),
            "parameters": {
                "type": "object",
                "properties": {"binary_data_output": {"type": "boolean"}},
            },
        }
        x = {
            "name": "x",
            "datatype": "UINT8" if spec.is_image else "FP32",
            "shape": [1, *spec.shape],
        }
        example: Schema = {"inputs": [x | {"data": [0] * math.prod(spec.shape)}]}
    else:
        row = {"type": "object", "description": "Values by column name."}
        arrays = {"type": "object", "description": "x, with one context or one for each sample."}
        schema = {"anyOf": [row, _list(row), arrays]}
        example = {f.name: (*f.categories, 0)[0] for f in spec.layout.features}
        example = example or ({} if spec.is_image else {"x": [0] * spec.shape[0]})
    small = example and math.prod(spec.shape) <= _MAX_EXAMPLE_VALUES
    return {
        "application/json": {"schema": schema} | ({"example": example} if small else {}),
        "application/octet-stream": {"schema": _TEXT | {"format": "binary"}},
    }


def _answer(kind: str) -> Schema:
    if kind in _MEDIA:
        return {_MEDIA[kind]: {}}
    plain = _object(label={}, domain=_NUMBER, version=_WHOLE)
    by_class = {"type": "object", "additionalProperties": _NUMBER}
    plain["properties"] |= {"probabilities": by_class, "shares": by_class}
    schemas = {
        "infer": _object(
            model_name=_TEXT, model_version=_TEXT, outputs=_list(_tensor(protocol.OUTPUTS))
        ),
        "predict": {"anyOf": [plain, _list(plain)]},
        "ingest": _object(samples=_WHOLE, new=_WHOLE),
    }
    binary: Schema = {"application/octet-stream": {}} if kind == "infer" else {}
    return {"application/json": {"schema": schemas[kind]} if kind in schemas else {}} | binary


def _tensor(names: tuple[str, ...]) -> Schema:
    datatype = {"enum": [*tensors.NUMBERS, "BYTES"]}
    tensor = _object(name={"enum": names}, datatype=datatype, shape=_list(_WHOLE))
    size = {"type": "object", "properties": {"binary_data_size": _WHOLE}}
    tensor["properties"] |= {"data": _list({}), "parameters": size}
    return tensor


def _object(**required: Schema) -> Schema:
    return {"type": "object", "required": list(required), "properties": required}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}
