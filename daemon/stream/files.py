"""Reading arrays, tables and images into checked samples. Labels come out as they were written."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cueline.daemon.settings import DataSettings
from cueline.daemon.stream import validate
from cueline.daemon.stream.read import arrays, typos
from cueline.daemon.stream.read.contexts import Clock
from cueline.daemon.stream.read.errors import naming
from cueline.daemon.stream.read.formats import read, recognise
from cueline.daemon.stream.read.imagery import image_sets
from cueline.daemon.stream.read.imagery.folders import Frame, ImageSet
from cueline.daemon.stream.read.options import Reading, ReadOptions
from cueline.daemon.stream.read.tabular import json_parquet, tables
from cueline.daemon.stream.read.tabular.table import Table
from cueline.daemon.stream.validate import BadInputError
from cueline.daemon.zones import local_zone_name
from cueline.store.layout import Feature, Layout
from cueline.store.manifest import Spec
from cueline.store.records import Samples
from cueline.store.tasks import DEFAULT_TASK, TaskType


def read_source(
    path: Path,
    data: DataSettings,
    period: float | None,
    task: TaskType = DEFAULT_TASK,
    shape: tuple[int, ...] | None = None,
    adopted: bool = False,
) -> tuple[Samples, Layout]:
    """The source, and the layout derived from it. An adopted model may dictate `shape`."""
    layout = layout_without_source(data, period)
    options = ReadOptions(layout, data, period, shape, task, finds_offsets=not adopted)
    with naming(path.absolute().name):
        found = recognise(path, options)
        if isinstance(found, ImageSet):
            reading, layout = image_sets.read_source(found, options)
        else:
            if isinstance(found, Table):
                layout = tables.learn_layout(found, options)
            reading = read(found, replace(options, layout=layout), labelled=True)
        if not period:
            typos.refuse_stray_times(reading, layout)
        if task.one_label_per_sample:
            typos.refuse_mistyped_labels(reading)
    context = reading.samples.context
    has_context = reading.context_kind == "times" or (context is not None and context.any())
    kind = reading.context_kind if has_context else None
    return reading.samples, replace(layout, context_kind=kind, offsets=reading.offsets)


def layout_without_source(data: DataSettings, period: float | None) -> Layout:
    return Layout(
        features=tuple(map(Feature, data.columns or ())),
        time_zone=data.time_zone or local_zone_name(),
        time_unit=data.time_unit or "hours",
        bit_depth=data.bit_depth or 16,
    )


def read_labelled(path: Path, spec: Spec, data: DataSettings) -> Samples:
    return _read(path, ReadOptions.of(spec, data), labelled=True).samples


def read_unlabelled(
    path: Path, spec: Spec, data: DataSettings, predicting: bool = False
) -> Samples:
    return _read(path, ReadOptions.of(spec, data, predicting), labelled=False).samples


def read_named(path: Path, spec: Spec, data: DataSettings, no_context: bool = False) -> Reading:
    """Samples to predict, with the file or row that each came from."""
    if no_context:
        data = data.model_copy(update={"context": "none"})
    return _read(path, ReadOptions.of(spec, data, predicting=True), labelled=False)


def read_split(path: Path, suffix: str) -> Samples:
    """Labelled arrays with longer names, such as x_train and y_train."""
    with naming(path.name):
        found = arrays.load(path, (f"x{suffix}", f"y{suffix}"))
        x, y = found[f"x{suffix}"], found[f"y{suffix}"]
        return Samples(validate.inputs(x, validate.source_shape(x)), y=validate.labels(y, len(x)))


def decode_image(content: bytes, spec: Spec, data: DataSettings, name: str = "") -> Samples:
    """An image or a video, with the context that its file `name` or its own time gives, if any."""
    return image_sets.read_frame(content, Frame(Path(name), name), ReadOptions.of(spec, data))


def decode_rows(
    objects: Sequence[Any], spec: Spec, data: DataSettings, predicting: bool = True
) -> Samples:
    """JSON objects, each a row of a table by column name."""
    if not objects:
        raise BadInputError("there are no rows.")
    table = json_parquet.from_objects(objects, list(range(1, len(objects) + 1)))
    options = ReadOptions.of(spec, data, predicting)
    json_parquet.require_keys(table, [feature.name for feature in tables.features(options)])
    return tables.read_table(table, options, labelled=False).samples


def decode_arrays(
    x: ArrayLike, context: ArrayLike | None, spec: Spec, data: DataSettings
) -> Samples:
    """Samples from arrays in memory, checked as an .npz file would be."""
    try:
        given = {"x": np.asarray(x)} | ({} if context is None else {"context": np.asarray(context)})
    except ValueError:
        raise BadInputError("the rows of x, or of context, differ in length.") from None
    if "context" in given and given["context"].dtype == object:  # Such as datetimes.
        given["context"] = given["context"].astype(str)
    return arrays.checked(given, ReadOptions.of(spec, data)).samples


def decode_contexts(texts: Sequence[str], spec: Spec, data: DataSettings) -> np.ndarray:
    """Numbers, timestamps or times of day, on the store's axis."""
    with naming("context"):
        return Clock(ReadOptions.of(spec, data)).read([text.strip() for text in texts])[0]


def decode_moments(values: np.ndarray, spec: Spec, data: DataSettings) -> np.ndarray:
    """A tensor of numbers, on the store's axis."""
    with naming("context"):
        return Clock(ReadOptions.of(spec, data)).read_tensor(values)


def decode_unix_time(number: float, spec: Spec, data: DataSettings) -> float | None:
    """The number's place on the axis, or None if the store does not take it for a Unix time."""
    placed = Clock(ReadOptions.of(spec, data)).unix_times(np.array([number]))
    return None if placed is None else float(placed[0])


def _read(path: Path, options: ReadOptions, labelled: bool) -> Reading:
    with naming(path.absolute().name):
        return read(recognise(path, options), options, labelled)
