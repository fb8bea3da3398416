"""Example requests for the served model, as JSON bodies and as whole shell commands."""

import base64
import io
import json
import math
from dataclasses import dataclass
from datetime import datetime
from shlex import quote
from typing import Any
from urllib.parse import urlencode

from cueline.daemon.stream.axis import Axis
from cueline.store.manifest import Manifest, Spec

_MAX_VALUES = 1_024


@dataclass(frozen=True)
class Example:
    body: Any = None
    """A JSON body, where a short one exists."""
    before: str = ""
    """Otherwise, shell text that supplies the body."""
    file: str = "-"
    query: str = ""

    def command(self, url: str, token_file: str | None) -> str:
        data = quote(json.dumps(self.body)) if self.body else f"@{self.file}"
        return f"{self.before}{curl(url + self.query, token_file)} \\\n  --data-binary {data}"


def curl(url: str, token_file: str | None) -> str:
    token = f' -H "Authorization: Bearer $(cat {quote(token_file)})"' if token_file else ""
    return f"curl {quote(url)}{token}"


def context_for(manifest: Manifest) -> float | str:
    """A context that the store takes, near the source if there is no period."""
    spec, centre = manifest.spec, manifest.sources[-1].centre
    if spec.layout.context_kind != "times":
        return centre
    return (
        datetime.now().isoformat(timespec="seconds") if spec.period else Axis.of(spec).name(centre)
    )


def tensors(spec: Spec, _context: float | str | None) -> Example:
    datatype, count = "UINT8" if spec.is_image else "FP64", math.prod(spec.shape)
    tensor: dict[str, Any] = {"name": "x", "datatype": datatype, "shape": [1, *spec.shape]}
    if count <= _MAX_VALUES:
        return Example({"inputs": [tensor | {"data": list(spec.layout.offsets) or [0] * count}]})
    message = json.dumps({"inputs": [tensor | {"data": []}]}).replace("[]", f"[0] * {count}")
    return Example(before=f"python3 -c 'import json; print(json.dumps({message}))' |\n")


def samples(spec: Spec, context: float | str | None) -> Example:
    placed = {} if context is None else {"context": context}
    if features := spec.layout.features:
        return Example({f.name: (*f.categories, f.fill or 0)[0] for f in features} | placed)
    if not spec.is_image:
        return Example({"x": list(spec.layout.offsets) or [0] * spec.shape[0]} | placed)
    comment = "# This sends a blank image. For one of your own, use @frame.jpg in place of @-."
    query = f"?{urlencode(placed)}" if placed else ""
    return Example(before=f"{comment}\necho {_blank_image()} | base64 -d |\n", query=query)


def labels(spec: Spec, _context: float | str | None) -> Example:
    if spec.task_type.label_format == "boxes":
        return Example(before="# A detector's labels are a folder: give that to `cueline label`.\n")
    if not spec.task_type.one_label_per_sample:
        asking = "cueline ask --output to-label.npz  # Then add the masks to it, as y.\n"
        return Example(before=asking, file="to-label.npz")
    output = "to-label" if spec.is_image else "to-label.csv"
    file = f"{output}/manifest.csv" if spec.is_image else output
    return Example(before=f"cueline ask --output {output}  # Then fill in {file}.\n", file=file)


def _blank_image() -> str:
    from PIL import Image

    Image.new("L", (8, 8)).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()
