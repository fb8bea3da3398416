"""A set of images as samples."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from cueline.daemon.stream.read.contexts import Clock
from cueline.daemon.stream.read.errors import limit, naming, quoted
from cueline.daemon.stream.read.imagery import frames, image_labels, images
from cueline.daemon.stream.read.imagery.folders import Frame, ImageSet
from cueline.daemon.stream.read.imagery.images import Header
from cueline.daemon.stream.read.options import Reading, ReadOptions
from cueline.daemon.stream.read.tabular.column_roles import learn_roles
from cueline.daemon.stream.validate import BadInputError
from cueline.store.layout import ContextKind, Layout
from cueline.store.records import Samples

_NEARLY_BLACK = 16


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
    shape = options.shape or _usual_shape(headers, options.data.image_side)
    reading = read_image_set(image_set, replace(options, shape=shape), labelled=True)
    x = reading.samples.x
    if not options.data.bit_depth and all(h.deep for h in headers) and x.max() < _NEARLY_BLACK:
        raise BadInputError(
            "as 16-bit images these are nearly black. Set data.bit_depth to the bits that the "
            "camera fills, such as 12."
        )
    if not options.shape and all((image == image[..., :1]).all() for image in x):  # Grey, as RGB.
        reading = replace(reading, samples=replace(reading.samples, x=x[..., :1].copy()))
    return reading, layout


def read_image_set(image_set: ImageSet, options: ReadOptions, labelled: bool) -> Reading:
    assert options.shape is not None
    image_set = image_labels.labelled_part(image_set, options) if labelled else image_set
    size = len(image_set.frames) * math.prod(options.shape)
    limit("unpacked, the folder", size, fix="Give fewer images at a time.")
    y = omits = None
    if labelled and not options.reads_masks:  # A bad label is reported before any image is decoded.
        y = image_labels.class_labels(image_set, options)
    x, headers = np.empty((len(image_set.frames), *options.shape), np.uint8), []
    for place, frame in enumerate(image_set.frames):
        with naming(frame.name):
            x[place], header = frames.pixels(frame.path, options)
        headers.append(header)
    context, kind = _contexts(image_set, headers, options)
    if labelled and options.reads_masks:
        y, omits = _masks(image_set, headers, options.shape), image_labels.omits(image_set)
    samples = Samples(x, context, y, omits)
    return Reading(samples, kind, files=[frame.name for frame in image_set.frames])


def context_of(
    frame: Frame, header: Header, options: ReadOptions
) -> tuple[float, ContextKind] | None:
    listing = frame.listing
    if listing and listing.contexts is not None and listing.context_kind:
        return float(listing.contexts[frame.index]), listing.context_kind
    return frames.own_context(frame.path.name, header, options)


def _header(frame: Frame) -> Header:
    with naming(frame.name):
        return images.read_header(frame.path)


def _usual_shape(headers: list[Header], longest: int) -> tuple[int, ...]:
    size = Counter(header.size for header in headers).most_common(1)[0][0]
    scale = min(1, longest / max(size))
    channels = 1 if all(header.grey for header in headers) else 3
    return (*(max(1, round(side * scale)) for side in size), channels)


def _contexts(
    image_set: ImageSet, headers: list[Header], options: ReadOptions
) -> tuple[np.ndarray | None, ContextKind | None]:
    found, lacking = {}, []
    for frame, header in zip(image_set.frames, headers, strict=True):
        with naming(frame.name):
            if context := context_of(frame, header, options):
                found[frame.name] = context
            else:
                lacking.append(frame.name)
    if lacking and (found or (options.data.name_pattern and not options.classes)):
        others = f", unlike {quoted(next(iter(found)))}" if found else ""
        raise BadInputError(
            f"{lacking[0]}{others}: {frames.NO_CONTEXT}. To use no contexts, give init "
            "--context none, or predict --cue-only."
        )
    if not found:
        return None, None
    values, kinds = zip(*found.values(), strict=True)
    if len(set(kinds)) > 1 and not Clock(options).cyclic:
        raise BadInputError("some images have numbers as contexts, and some times. Use one kind.")
    return np.array(values), "times" if "times" in kinds else "numbers"


def _masks(image_set: ImageSet, headers: list[Header], shape: tuple[int, ...]) -> np.ndarray:
    masks = []
    for path, header in zip(image_labels.mask_files(image_set), headers, strict=True):
        with naming(path.relative_to(image_set.folder).as_posix()):
            masks.append(images.read_mask(path, shape, header))
    return np.stack(masks)
