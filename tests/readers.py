"""Reading files as `init` and the later commands do, without training anything."""

import numpy as np
import pytest
from PIL import Image

from cueline.daemon.settings import DataSettings
from cueline.daemon.stream import files
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec
from cueline.store.tasks import TASK_TYPES

DATA = DataSettings()


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def picture(path, pixels, orientation=None, taken=None, offset=None):
    exif = Image.Exif()
    if orientation:
        exif[0x112] = orientation
    if taken:
        exif[0x8769] = {0x9003: taken} | ({0x9011: offset} if offset else {})
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, **({"exif": exif.tobytes()} if exif else {}))
    return path


def noise(seed, *shape):
    return np.random.default_rng(seed).integers(256, size=shape or (6, 8), dtype=np.uint8)


def source(path, period=None, task="classify", shape=None, **data):
    """The source's samples, and the spec of a store made from it."""
    data = DataSettings(**{"time_zone": "UTC"} | data)
    samples, layout = files.read_source(path, data, period, TASK_TYPES[task], shape)
    classes = tuple(TASK_TYPES[task].distinct_labels(samples.y, None).tolist())
    return samples, Spec(samples.x.shape[1:], classes, 1, period, len(samples), task, layout=layout)


def complaint(function, *arguments, **options):
    with pytest.raises(BadInputError) as error:
        function(*arguments, **options)
    return str(error.value)


def same(one, other):
    return all(np.array_equal(vars(one)[name], vars(other)[name]) for name in vars(one))
