"""Taking frames from a video at a set rate. Files and live cameras both come through here."""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cueline.daemon import extras
from cueline.daemon.stream.read.errors import IncompleteError, decoding, limit
from cueline.daemon.stream.read.imagery import images
from cueline.daemon.stream.read.imagery.images import Header
from cueline.daemon.stream.validate import BadInputError

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".mpg", ".mpeg")
PICTURE_SUFFIXES = (*images.SUFFIXES, *SUFFIXES)
KINDS = "MP4, MOV, Matroska, WebM, AVI or MPEG"
START = re.compile(rb"\0\0\0.ftyp|\x1a\x45\xdf\xa3|RIFF.{4}AVI |\0\0\x01\xba", re.DOTALL)
_SIGNATURES = (b"\0\0\0", b"\x1a\x45\xdf\xa3", b"RIFF", b"G")
# FFmpeg also reads playlists, which could name any file or address.
_ONLY_VIDEO = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg", "protocol_whitelist": "none"}
_JITTER = 0.01
"""The share of an interval by which a frame may come early, since time stamps are rounded."""
_MAX_MISSING_SECONDS = 2


class FrameRate:
    """Takes the first frame in each interval of 1 / `rate` seconds."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._interval: int | None = None

    def takes(self, seconds: float) -> bool:
        before, self._interval = self._interval, math.floor(seconds * self._rate + _JITTER)
        return self._interval != before


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def is_picture(path: Path) -> bool:
    """Whether the file is an image or a video."""
    return path.suffix.lower() in PICTURE_SUFFIXES


def read_video(
    source: Path | bytes, shape: tuple[int, ...], rate: float
) -> tuple[np.ndarray, list[Header]]:
    """The frames that are taken, as `images.read_image` would give each."""
    images.require_image_shape(shape)
    x, headers = [], []
    for frame, header in _taken(source, rate):
        x.append(pixels(frame, shape))
        headers.append(header)
        limit("unpacked, the video", len(x) * x[0].size, fix="Split it, or lower data.frame_rate.")
    return np.stack(x), headers


def read_header(source: Path) -> Header:
    return next(_taken(source, 1))[1]


def header_of(frame: VideoFrame) -> Header:
    images.check_size(frame.width, frame.height)
    size = (frame.width, frame.height) if frame.rotation % 180 else (frame.height, frame.width)
    return Header(size, orientation=1, grey=False, deep=False, taken=None)


def pixels(frame: VideoFrame, shape: tuple[int, ...]) -> np.ndarray:
    """A phone stores its frames as the sensor lay, with the turn that makes them upright."""
    upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
    return images.stretched(images.as_image(upright), shape)


def _taken(source: Path | bytes, rate: float) -> Iterator[tuple[VideoFrame, Header]]:
    av = extras.require("av")
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        start = file.read(4)
        file.seek(0)
        with (
            decoding(start, _SIGNATURES, KINDS),
            av.open(file, "r", container_options=_ONLY_VIDEO) as container,
        ):
            began, taking = container.metadata.get("creation_time", ""), FrameRate(rate)
            # A camera whose clock was never set writes the start of an epoch.
            taken = began if began >= "1971" else None
            for frame, seconds in _frames(container):
                if taking.takes(seconds):
                    yield frame, replace(header_of(frame), taken=taken, seconds=seconds)


def _frames(container: InputContainer) -> Iterator[tuple[VideoFrame, float]]:
    """Each frame, with its time since the first."""
    if not container.streams.video:
        raise BadInputError("the file has no video track.")
    stream, first, end = container.streams.video[0], None, 0.0
    images.check_size(stream.codec_context.width, stream.codec_context.height)
    for frame in container.decode(stream):
        if frame.time is not None and frame.time_base:
            first = frame.time if first is None else first
            yield frame, frame.time - first
            end = max(end, frame.time - first + float(frame.duration * frame.time_base))
    # FFmpeg ends a file that was cut short without an error. Matroska states a length as a tag.
    stated = float((stream.duration or 0) * (stream.time_base or 0))
    if tag := re.fullmatch(r"(\d+):(\d+):([\d.]+)", stream.metadata.get("DURATION", "")):
        stated = 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) - (first or 0)
    if first is None or stated - end > _MAX_MISSING_SECONDS:
        raise IncompleteError(f"the video is cut short or damaged after {end:.0f} s.")
