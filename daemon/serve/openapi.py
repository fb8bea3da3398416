"""The OpenAPI document, generated from the routes' types, and a self-contained page of it."""

import json
import re
from dataclasses import dataclass
from functools import cache
from html import escape
from typing import Any, get_args, get_type_hints

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from cueline.daemon.serve.examples import curl
from cueline.daemon.serve.http.messages import BINARY, JSON, Route
from cueline.daemon.serve.router import Router
from cueline.daemon.serve.schemas import Failure

Schema = dict[str, Any]
_STYLE = """body{font:16px/1.5 system-ui;max-width:52rem;margin:2rem auto;padding:0 1rem}
h2{font:600 1.05rem monospace;margin:2rem 0 0;overflow-wrap:anywhere}
p{margin:.3rem 0}summary{cursor:pointer}
pre{background:#8882;padding:.6rem;overflow:auto;max-height:20rem}:root{color-scheme:light dark}"""


@dataclass(frozen=True)
class Served:
    """What the examples must fit."""

    name: str
    router: Router
    address: str
    context: float | str | None
    """None if the store takes samples without one."""
    token_file: str
    is_local: bool


def document(routes: list[Route], release: str, served: Served) -> Schema:
    paths = {route.path: {route.method.lower(): _operation(route, served)} for route in routes}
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
        "Run the commands in the project's folder. "
        'For tools: <a href="openapi.json">openapi.json</a>. '
        'Back to the <a href="./">dashboard</a>.</p>',
    ]
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            parts += [f"<h2>{method.upper()} {escape(path)}</h2>", *_html_of(operation)]
    return "\n".join(parts)


def _html_of(operation: Schema) -> list[str]:
    lines = [operation["summary"], *["Needs the token."] * ("security" in operation)]
    lines += [
        f"{p['name']} (in the {p['in']}): {p['description']}" for p in operation["parameters"]
    ]
    body = operation.get("requestBody", {}).get("content", {}).get(JSON, {})
    answer = next(iter(operation["responses"]["200"]["content"].values()))
    blocks = {
        "Body": body and json.dumps(body["schema"], indent=2),
        "Answer": "schema" in answer and json.dumps(answer["schema"], indent=2),
    }
    command = f'<pre class="command">{escape(operation["x-codeSamples"][0]["source"])}</pre>'
    return [*(f"<p>{escape(line)}</p>" for line in lines), command] + [
        f"<details><summary>{title}</summary><pre>{escape(text)}</pre></details>"
        for title, text in blocks.items()
        if text
    ]


def _operation(route: Route, served: Served) -> Schema:
    name, router = served.name, served.router
    content: Schema = {media_type: {} for media_type in route.media_types}
    if answer := get_args(get_type_hints(route.handler)["return"]):
        content[JSON] = {"schema": _schema(*answer)}
    failure = {JSON: {"schema": _schema(Failure)}}
    operation: Schema = {
        "summary": route.handler.__doc__,
        "parameters": _parameters(route, name, router.version),
        "responses": {
            "200": {"description": "Done.", "content": content},
            "default": {"description": "Why it failed.", "content": failure},
        },
    }
    url = served.address + route.path.format(name=name, version=router.version)
    token = served.token_file if route.writes or not (served.is_local or route.public) else None
    example = route.example(router.spec, served.context) if route.example else None
    command = example.command(url, token) if example else curl(url, token)
    operation["x-codeSamples"] = [{"lang": "Shell", "source": command}]
    if route.body:
        body = {"schema": _schema(route.body)}
        if example and example.body:
            body["example"] = example.body
        binary = {"schema": {"type": "string", "format": "binary"}}
        operation["requestBody"] = {"required": True, "content": {JSON: body, BINARY: binary}}
    return operation | ({"security": [{"token": []}]} if route.writes else {})


def _parameters(route: Route, name: str, live: int) -> list[Schema]:
    model = {"type": "string", "enum": [name]}
    version = {"type": "integer", "minimum": 1, "examples": [live]}
    variables: dict[str, Schema] = {
        "name": {"schema": model, "description": f"The model's name, {name}."},
        "version": {"schema": version, "description": "A version's number."},
    }
    query = _schema(route.query)["properties"] if route.query else {}
    return [
        {"name": key, "in": "path", "required": True} | variables[key]
        for key in re.findall(r"{(\w+)}", route.path)
    ] + [
        {"name": key, "in": "query", "schema": schema, "description": schema["description"]}
        for key, schema in query.items()
    ]


class _NoFieldTitles(GenerateJsonSchema):
    """A field's title would only repeat its name."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@cache
def _schema(annotation: Any) -> Schema:
    """The type's JSON Schema, with references inlined so that the page can show it whole."""

    def inlined(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(inlined, node))
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return inlined(definitions[node["$ref"]])
        return {key: inlined(value) for key, value in node.items()}

    adapter = TypeAdapter(annotation)
    schema = adapter.json_schema(ref_template="{model}", schema_generator=_NoFieldTitles)
    definitions = schema.pop("$defs", {})
    return inlined(schema)
