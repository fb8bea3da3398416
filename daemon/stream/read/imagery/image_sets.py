"""Images as samples, with the context that a manifest, a file name or EXIF data gives."""

import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np

from cueline.daemon.stream.read.contexts import Clock
from cueline.daemon.stream.read.errors import limit, naming, quoted
from cueline.daemon.stream.read.imagery import image_boxes, image_labels, images, video
from cueline.daemon.stream.read.imagery.folders import Frame, ImageSet
from cueline.daemon.stream.read.imagery.images import Header
from cueline.daemon.stream.read.options import Reading, ReadOptions
from cueline.daemon.stream.read.tabular.column_roles import learn_roles
from cueline.daemon.stream.validate import BadInputError
from cueline.store.layout import ContextKind, Layout
from cueline.store.records import Samples

_NEARLY_BLACK = 16
_FEWER = "Give fewer images at a time."
_STAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)"
    r"(?:(?:[T_ -]| at )?(\d\d|\d(?=\.))[-_.:h]?(\d\d)(?:[-_.:m]?(\d\d)(?:\d{3})?)?"
    r"(Z|\+\d\d:?\d\d)?(?: ?([AP]M))?)?(?!\d)"
)
NO_CONTEXT = (
    "the image or video has no context. List it in a manifest, put its time in its name "
    "(20240131_183000.jpg), or set data.name_pattern to pick a number from its name"
)


def read_source(image_set: ImageSet, options: ReadOptions) -> tuple[Reading, Layout]:
    layout = options.layout
    if options.data.context and not options.ignores_context and not image_set.listings:
        raise BadInputError(
            "--context names a column, but there is no manifest. Times in file names and EXIF "
            "data are found without it."
        )
    for listing in image_set.listings[:1]:
        with naming(listing.path.name):
            layout = learn_roles(listing.table, options)
    image_set = image_labels.labelled_part(image_set, options)
    headers = [_header(frame) for frame in image_set.frames]
    side = options.data.image_side or options.task.image_side
    shape = options.shape or _usual_shape(headers, side)
    reading = read_image_set(image_set, replace(options, shape=shape), labelled=True)
    x = reading.samples.x
    if not options.data.bit_depth and all(h.deep for h in headers) and x.max() < _NEARLY_BLACK:
        raise BadInputError(
            "as 16-bit images these are nearly black. Set data.bit_depth to the bits that the "
            "camera fills, such as 12."
        )
    if not options.shape and all((image == image[..., :1]).all() for image in x):  # Grey, as RGB.
        reading = replace(reading, samples=replace(reading.samples, x=x[..., :1].copy()))
    return reading, replace(layout, categories=reading.categories)


def read_image_set(image_set: ImageSet, options: ReadOptions, labelled: bool) -> Reading:
    assert options.shape is not None
    image_set = image_labels.labelled_part(image_set, options) if labelled else image_set
    size = len(image_set.frames) * math.prod(options.shape)
    limit("unpacked, the folder", size, fix=_FEWER)
    if labelled and not options.task.one_label_per_sample:
        _refuse_videos(image_set)
    y = omits = None
    categories = image_boxes.categories(image_set)
    # A bad label is reported before any image is decoded.
    if labelled and options.reads_boxes:
        y, categories = image_boxes.read_boxes(
            image_set, list(map(_header, image_set.frames)), options
        )
    elif labelled and not options.reads_masks:
        y = image_labels.class_labels(image_set, options)
    x, headers, files = _all_pixels(image_set, options)
    frames = [image_set.frames[file] for file in files]
    context, kind = _contexts(frames, headers, options)
    if labelled and options.reads_masks:
        y, omits = _masks(image_set, headers, options.shape), image_labels.omits(image_set)
    return Reading(
        Samples(x, context, None if y is None else y[files], omits, sizes(headers, options)),
        kind,
        files=list(map(_name, frames, headers, strict=True)),
        image_ids=image_boxes.image_ids(image_set) if len(x) == len(image_set.frames) else None,
        categories=categories,
    )


def read_frame(source: Path | bytes, frame: Frame, options: ReadOptions) -> Samples:
    """The unlabelled samples of one image or video, from its file or from its content."""
    x, headers = _pixels(source, frame, options)
    contexts = [found[0] for header in headers if (found := _context(frame, header, options))]
    return Samples(x, np.array(contexts) if contexts else None, size=sizes(headers, options))


def sizes(headers: list[Header], options: ReadOptions) -> np.ndarray | None:
    return np.array([header.size for header in headers]) if options.reads_boxes else None


def _refuse_videos(image_set: ImageSet) -> None:
    for frame in image_set.frames:
        if video.is_video(frame.path):
            raise BadInputError(
                f"{quoted(frame.name)} is a video, but masks and boxes belong to single frames. "
                "Save the labelled frames as images."
            )


def _all_pixels(
    image_set: ImageSet, options: ReadOptions
) -> tuple[np.ndarray, list[Header], list[int]]:
    """Each sample's pixels and header, and the index of its file."""
    assert options.shape is not None
    content, headers, files = bytearray(), [], []  # A list of arrays would double the memory.
    for index, frame in enumerate(image_set.frames):
        with naming(frame.name):
            x, found = _pixels(frame.path, frame, options)
        content += x.tobytes()
        headers += found
        files += [index] * len(found)
        limit("unpacked, the folder", len(content), fix=_FEWER)
    return np.frombuffer(content, np.uint8).reshape(-1, *options.shape), headers, files


def _pixels(
    source: Path | bytes, frame: Frame, options: ReadOptions
) -> tuple[np.ndarray, list[Header]]:
    assert options.shape is not None
    if video.is_video(frame.path) or (isinstance(source, bytes) and video.START.match(source)):
        return video.read_video(source, options.shape, options.data.frame_rate)
    bits = options.layout.bit_depth or options.data.bit_depth or 16
    x, header = images.read_image(source, options.shape, bits)
    return x[None], [header]


def _name(frame: Frame, header: Header) -> str:
    """A video's frame is named as in a media fragment URI: clip.mp4#t=12."""
    return frame.name + ("" if header.seconds is None else f"#t={round(header.seconds, 3):.10g}")


def _context(
    frame: Frame, header: Header, options: ReadOptions
) -> tuple[float, ContextKind] | None:
    """A time is that of a video's start. A number holds for all of its frames."""
    if not (found := _file_context(frame, header, options)):
        return None
    value, kind = found
    if header.seconds and kind == "times":
        value += header.seconds / Clock(options).unit
    return value, kind


def _file_context(
    frame: Frame, header: Header, options: ReadOptions
) -> tuple[float, ContextKind] | None:
    listing = frame.listing
    if listing and listing.contexts is not None and listing.context_kind:
        return float(listing.contexts[frame.index]), listing.context_kind
    clock, stem = Clock(options), frame.path.stem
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


def _header(frame: Frame) -> Header:
    with naming(frame.name):
        return (video if video.is_video(frame.path) else images).read_header(frame.path)


def _usual_shape(headers: list[Header], longest: int) -> tuple[int, ...]:
    size = Counter(header.size for header in headers).most_common(1)[0][0]
    scale = min(1, longest / max(size))
    channels = 1 if all(header.grey for header in headers) else 3
    return (*(max(1, round(side * scale)) for side in size), channels)


def _contexts(
    frames: list[Frame], headers: list[Header], options: ReadOptions
) -> tuple[np.ndarray | None, ContextKind | None]:
    found, lacking = [], []
    for frame, header in zip(frames, headers, strict=True):
        with naming(frame.name):
            if context := _context(frame, header, options):
                found.append((frame.name, *context))
            else:
                lacking.append(frame.name)
    if lacking and (found or (options.data.name_pattern and not options.classes)):
        others = f", unlike {quoted(found[0][0])}" if found else ""
        raise BadInputError(
            f"{lacking[0]}{others}: {NO_CONTEXT}. To use no contexts, give init "
            "--context none, or predict --cue-only."
        )
    if not found:
        return None, None
    _, values, kinds = zip(*found, strict=True)
    if len(set(kinds)) > 1 and not Clock(options).cyclic:
        raise BadInputError("some images have numbers as contexts, and some times. Use one kind.")
    return np.array(values), "times" if "times" in kinds else "numbers"


def _masks(image_set: ImageSet, headers: list[Header], shape: tuple[int, ...]) -> np.ndarray:
    masks = []
    for path, header in zip(image_labels.mask_files(image_set), headers, strict=True):
        with naming(path.relative_to(image_set.folder).as_posix()):
            masks.append(images.read_mask(path, shape, header))
    return np.stack(masks)
