"""Writing the samples that are asked for, in a form that `label` takes back."""

import shutil
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from cueline.daemon.ops import outputs
from cueline.daemon.ops.data import coco_files
from cueline.daemon.ops.data.predict import predictions
from cueline.daemon.ops.domains import named_domain
from cueline.daemon.ops.labels.ask import choose
from cueline.daemon.ops.labels.originals import original_file, raw_inputs, table_columns
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.csv_export import write_table
from cueline.daemon.progress import silent
from cueline.daemon.serve.router import Prediction
from cueline.daemon.stream.read.by_id import MANIFEST
from cueline.daemon.stream.read.imagery import coco
from cueline.daemon.stream.read.imagery.images import as_image, read_header
from cueline.daemon.stream.read.imagery.manifests import MASK_FOLDER
from cueline.store.errors import CuelineError
from cueline.store.records import Samples
from cueline.store.tasks.detection import LIKELY


def ask(project: Project, count: int, output: Path, domain: str | None) -> dict[str, Any]:
    _check_output(project, output)
    ids = choose(project, count, None if domain is None else named_domain(project, domain))
    samples = project.store.ledger.load(ids)
    assert samples.context is not None
    project.store.labels.ask(ids)
    {".npz": _arrays, ".csv": _table, "": _folder}[output.suffix.lower()](
        project, output, ids, samples
    )
    domains = np.unique(project.axis.domain(samples.context)).tolist()
    return {"samples": len(ids), "domains": domains, "output": str(output)}


def _check_output(project: Project, output: Path) -> None:
    """A file of an earlier `ask` may have labels in it by now, so only bare arrays are replaced."""
    other, form = ("", "a folder") if project.spec.is_image else (".csv", "a .csv file")
    if project.spec.task_type.label_format == "boxes" and output.suffix:
        raise CuelineError(f"A detector's samples go into a folder, not {output}.")
    if output.suffix.lower() not in (".npz", other):
        raise CuelineError(f"This model's samples go into {form} or an .npz file, not {output}.")
    if output.resolve().is_relative_to(project.inbox.resolve()):
        raise CuelineError(f"The daemon would take {output} out of the inbox. Put it elsewhere.")
    if output.is_dir() and any(output.iterdir()):
        raise CuelineError(f"{output} is not empty. Name a new folder.")
    if output.is_file() and not _is_unlabelled(output):
        raise CuelineError(f"{output} exists, and may hold labels. Name a new file, or delete it.")
    outputs.check_output(output, _is_unlabelled)


def _is_unlabelled(path: Path) -> bool:
    return zipfile.is_zipfile(path) and outputs.array_names(path) == {"id", "x", "context"}


def _arrays(project: Project, output: Path, ids: np.ndarray, samples: Samples) -> None:
    assert samples.context is not None
    with outputs.writing(output) as path, path.open("wb") as file:
        np.savez(file, id=ids, x=raw_inputs(samples.x, project.spec), context=samples.context)


def _table(project: Project, output: Path, ids: np.ndarray, samples: Samples) -> None:
    with outputs.writing(output) as path:
        write_table(path, _columns(project, ids, samples, table_columns(project, samples.x)))


def _folder(project: Project, output: Path, ids: np.ndarray, samples: Samples) -> None:
    output.mkdir(exist_ok=True)
    names = []
    for sample, x in zip(ids.tolist(), samples.x, strict=True):
        original = original_file(project, sample, x)
        names.append(name := f"{sample}{original.suffix.lower() if original else '.png'}")
        shutil.copyfile(original, output / name) if original else as_image(x).save(output / name)
    columns = _columns(project, ids, samples, {"file": names})
    if project.spec.task_type.label_format == "boxes":
        return _coco(project, output, samples, columns)
    if project.spec.task_type.label_format == "mask":
        (output / MASK_FOLDER).mkdir()
    write_table(output / MANIFEST, columns)


def _coco(project: Project, output: Path, samples: Samples, columns: dict[str, Any]) -> None:
    """With the live version's boxes, since correcting is quicker than drawing."""
    sizes = [read_header(output / name).size for name in columns["file"]]
    rows = zip(columns["id"], columns["file"], sizes, columns["context"], strict=True)
    images = [
        {"id": sample, "file_name": name, "width": width, "height": height, "context": context}
        for sample, name, (height, width), context in rows
    ]
    parts = predictions(project, samples, project.version(None), False, silent)
    arrays = Prediction.join(*(part for _, part in parts)).named(project.spec, np.array(sizes))
    document = coco_files.document(arrays, images, project.spec, LIKELY)
    (output / coco.FILE_NAME).write_bytes(orjson.dumps(document, option=orjson.OPT_INDENT_2))


def _columns(
    project: Project, ids: np.ndarray, samples: Samples, inputs: dict[str, Any]
) -> dict[str, Any]:
    assert samples.context is not None
    axis, layout = project.axis, project.spec.layout
    contexts = (samples.context % axis.period if axis.period else samples.context).round(6).tolist()
    context = {"context": list(map(axis.name, contexts)) if axis.unit else contexts}
    label = {project.settings.data.label or layout.label or "label": [""] * len(ids)}
    has_column = project.spec.task_type.one_label_per_sample
    return {"id": ids.tolist()} | context | inputs | (label if has_column else {})
