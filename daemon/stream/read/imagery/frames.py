"""One image file as a sample, with the context that its name or EXIF data gives."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from cueline.daemon.stream.read.contexts import Clock
from cueline.daemon.stream.read.imagery.images import Header, read_image
from cueline.daemon.stream.read.options import ReadOptions
from cueline.store.layout import ContextKind

_STAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)"
    r"(?:(?:[T_ -]| at )?(\d\d|\d(?=\.))[-_.:h]?(\d\d)(?:[-_.:m]?(\d\d)(?:\d{3})?)?"
    r"(Z|\+\d\d:?\d\d)?(?: ?([AP]M))?)?(?!\d)"
)
NO_CONTEXT = (
    "the image has no context. List it in a manifest, put its time in its name "
    "(20240131_183000.jpg), or set data.name_pattern to pick a number from its name"
)


def pixels(source: Path | bytes, options: ReadOptions) -> tuple[np.ndarray, Header]:
    assert options.shape is not None
    bits = options.layout.bit_depth or options.data.bit_depth or 16
    return read_image(source, options.shape, bits)


def own_context(
    name: str, header: Header, options: ReadOptions
) -> tuple[float, ContextKind] | None:
    clock, stem = Clock(options), Path(name).stem
    if options.ignores_context:
        return None
    if options.data.name_pattern:
        text = match[1] if (match := re.search(options.data.name_pattern, stem)) else None
    else:
        text = _time(stem, header, clock) if clock.takes_times else None
    if not text:
        return None
    values, kind = clock.read([text])
    return float(values[0]), kind


def _time(stem: str, header: Header, clock: Clock) -> str | None:
    """Prefer EXIF unless the name has seconds, as a shorter name may end in a frame counter."""
    match = _STAMP.search(stem)
    if not match or (header.taken and not match[7]) or (clock.daily and not match[5]):
        return header.taken
    year, _, month, day, hour, minute, second, offset, half = match.groups(default="")
    if half:
        hour = f"{int(hour) % 12 + 12 * (half == 'PM'):02}"
    text = f"{year}-{month}-{day} {hour:0>2}:{minute:0>2}:{second:0>2}{offset}"
    with suppress(ValueError):  # Other digits can look like a date.
        return datetime.fromisoformat(text).isoformat()
    return header.taken
