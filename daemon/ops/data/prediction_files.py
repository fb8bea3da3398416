"""Writing predictions to a file."""

import re
import zipfile
from pathlib import Path

import numpy as np
import orjson

from cueline.daemon.ops import outputs
from cueline.daemon.ops.data import coco_files
from cueline.daemon.ops.reports.csv_export import write_table
from cueline.daemon.stream.read.options import Reading
from cueline.store.errors import CuelineError
from cueline.store.manifest import Spec

_ARRAYS = [{"label", *own, "domain", "version"} for own in (["probabilities"], ["scores", "boxes"])]
_FIRST_RESULT = re.compile(r'\[(\]$|\{"image_id":.*?,"version":\d+,"covered":)')
_CSV_HEADER = re.compile(r'"(file|row)","label","p\(.*\)","domain","version"(,"covered")?\r\n')


def check_output(output: Path, file: Path, spec: Spec) -> None:
    text = ".json" if spec.task_type.label_format == "boxes" else ".csv"
    if output.suffix.lower() not in ("", ".npz", text):
        raise CuelineError(f"Predictions are written as .npz or {text}; {output.name} is neither.")
    outputs.check_output(output, _holds_predictions)
    if output.exists() and output.samefile(file):
        raise CuelineError(f"--output would overwrite {file}. Name another file.")
    if output.suffix.lower() == ".csv" and output.resolve().is_relative_to(file.resolve()):
        raise CuelineError(
            f"Inside {file}, {output.name} would pass for a manifest. Put it beside."
        )


def write(output: Path, columns: dict[str, np.ndarray], reading: Reading, spec: Spec) -> None:
    """`columns` holds the arrays of `Prediction.named`, and the version."""
    with outputs.writing(output) as path:
        if output.suffix.lower() == ".csv":
            _write_csv(path, columns, reading, spec)
        elif output.suffix.lower() == ".json":
            path.write_bytes(orjson.dumps(coco_files.results(columns, reading, spec)))
        else:
            _write_npz(path, columns, reading)


def _holds_predictions(path: Path) -> bool:
    """Whether the file holds only predictions, and no data that someone has added to them."""
    if not zipfile.is_zipfile(path):
        head = outputs.head(path)
        return any(start.match(head) for start in (_CSV_HEADER, _FIRST_RESULT))
    # Earlier releases wrote no `covered`.
    return outputs.array_names(path) - {"file", "covered"} in _ARRAYS


def _write_npz(output: Path, columns: dict[str, np.ndarray], reading: Reading) -> None:
    if reading.files:
        columns = columns | {"file": np.array(reading.files)}
    with zipfile.ZipFile(output, "w") as archive:  # np.savez cannot name an array "file".
        for name, array in columns.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _write_csv(output: Path, columns: dict[str, np.ndarray], reading: Reading, spec: Spec) -> None:
    if not spec.task_type.one_label_per_sample:
        raise CuelineError("Masks do not fit in a table. Give --output a name that ends in .npz.")
    places = reading.files or reading.rows or range(len(reading.samples))
    by_class = columns["probabilities"].astype(float).round(6).T.tolist()
    table = {
        "file" if reading.files else "row": places,
        "label": columns["label"].tolist(),
        **{f"p({name})": values for name, values in zip(spec.classes, by_class, strict=True)},
        "domain": columns["domain"].tolist(),
        "version": columns["version"].tolist(),
        # Last, so that the older columns keep their places.
        "covered": columns["covered"].astype(int).tolist(),
    }
    write_table(output, table)
