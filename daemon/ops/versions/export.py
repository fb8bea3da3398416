"""Writing a version as a file that runs without cueline."""

import json
import re
import zipfile
from pathlib import Path
from typing import Any

from cueline.daemon.graph_runner import needs_tensorflow
from cueline.daemon.ops import outputs
from cueline.daemon.ops.project import Project
from cueline.daemon.progress import Progress
from cueline.daemon.stream.offsets import refuse_export
from cueline.store.errors import CuelineError

_ENDINGS = (".keras", ".onnx", ".tflite")


def export(
    project: Project, version: int, output: Path, by_context: bool, progress: Progress
) -> dict[str, Any]:
    blobs, manifest = project.store.blobs, project.store.versions.whole_manifest(version)
    if output.suffix.lower() not in _ENDINGS:
        raise CuelineError(f"{output.name} must end in {', '.join(_ENDINGS)}: that is the format.")
    outputs.check_output(output, _is_an_export)
    refuse_export(manifest.spec.layout)
    if output.suffix.lower() == ".onnx" and needs_tensorflow(blobs, manifest):
        raise CuelineError("ONNX cannot express this model. Use .keras.")
    progress("Exporting", 0, 1)
    from cueline.daemon.learn.networks import standalone

    with outputs.writing(output) as path:
        standalone.write(standalone.routed_model(blobs, manifest, by_context), path)
    return {
        "version": version,
        "output": str(output),
        "inputs": ["x", "context"] if by_context else ["x"],
        "outputs": [standalone.output_name(manifest.spec)],
        "classes": manifest.spec.classes,
    }


def _is_an_export(path: Path) -> bool:
    """The model's name is cueline, and converters put that before the names of its layers."""
    if path.suffix.lower() != ".keras":
        return re.search(rb"cueline(_\d+)?/", path.read_bytes()) is not None
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("config.json"))["config"]["name"] == "cueline"
