"""Stored samples as people know them: an image's own file, or a table's row."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from cueline.daemon.ops.project import Project
from cueline.daemon.stream import files
from cueline.daemon.stream.validate import BadInputError
from cueline.store.layout import Feature
from cueline.store.manifest import Spec


def original_file(project: Project, sample: int, x: np.ndarray) -> Path | None:
    """The file that the image `x` was read from, if it is still kept and unchanged."""
    if name := project.store.stream.original(sample):
        path = project.path(project.settings.stream.processed) / name
        data = project.settings.data.model_copy(update={"context": "none"})
        with suppress(OSError, BadInputError):
            if np.array_equal(files.decode_image(path.read_bytes(), project.spec, data).x[0], x):
                return path
    return None


def raw_inputs(x: np.ndarray, spec: Spec) -> np.ndarray:
    """In the units in which they were given."""
    return x + np.array(spec.layout.offsets) if spec.layout.offsets else x


def table_columns(project: Project, x: np.ndarray) -> dict[str, list[float | str]]:
    """Feature vectors by column name. Each number has the fewest digits that identify it."""
    names = project.settings.data.columns or (f"x{i}" for i in range(x.shape[1]))
    features = project.spec.layout.features or tuple(map(Feature, names))
    edges = np.cumsum([feature.width for feature in features])[:-1]
    parts = np.hsplit(raw_inputs(x, project.spec), edges)
    return {f.name: _cells(f, part) for f, part in zip(features, parts, strict=False)}


def _cells(feature: Feature, values: np.ndarray) -> list[float | str]:
    if feature.categories:
        return [feature.categories[row.argmax()] if row.any() else "" for row in values]
    return [float(str(value)) for value in values[:, 0]]
