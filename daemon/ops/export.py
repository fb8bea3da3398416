"""Writing a version as a file that runs without cueline."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from cueline.daemon.graphs import needs_tensorflow
from cueline.daemon.ops.outputs import require_folder
from cueline.daemon.ops.project import Project
from cueline.daemon.progress import Progress, silent
from cueline.store.errors import CuelineError

_ENDINGS = (".keras", ".onnx", ".tflite")


def export(
    project: Project,
    version: int,
    output: Path,
    by_context: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    blobs, manifest = project.store.blobs, project.store.versions.whole_manifest(version)
    if output.suffix.lower() not in _ENDINGS:
        raise CuelineError(f"{output.name} must end in {', '.join(_ENDINGS)}: that is the format.")
    require_folder(output)
    if output.suffix.lower() == ".keras" and output.exists() and not _is_an_export(output):
        raise CuelineError(f"{output} is a model that cueline did not write. Name another file.")
    if output.suffix.lower() == ".onnx" and needs_tensorflow(blobs, manifest):
        raise CuelineError("ONNX cannot express this model. Use .keras.")
    progress("Exporting", 0, 1)
    from cueline.daemon.learn import portable

    portable.write(portable.routed_model(blobs, manifest, by_context), output)
    return {
        "version": version,
        "output": str(output),
        "inputs": ["x", "context"] if by_context else ["x"],
        "classes": manifest.spec.classes,
    }


def _is_an_export(path: Path) -> bool:
    with suppress(zipfile.BadZipFile, KeyError, ValueError), zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("config.json"))["config"]["name"] == "cueline"
    return False
