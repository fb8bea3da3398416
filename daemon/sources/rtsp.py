"""A camera's RTSP stream."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from cueline.daemon import extras
from cueline.daemon.addresses import Address
from cueline.daemon.settings import DataSettings
from cueline.daemon.sources.base import Message, as_context, now
from cueline.daemon.stream.read.contexts import Clock
from cueline.daemon.stream.read.imagery import image_sets, images, video
from cueline.daemon.stream.read.options import ReadOptions
from cueline.store.errors import CuelineError
from cueline.store.manifest import Spec
from cueline.store.records import Samples

if TYPE_CHECKING:
    from av import Packet, VideoFrame
    from av.container import InputContainer

_TIMEOUT_SECONDS = 10.0
# Over UDP, a lost packet would smear the picture until the next key frame.
_OPTIONS = {"rtsp_transport": "tcp", "allowed_media_types": "video", "fpsprobesize": "0"}
_KEY_FRAME_SLACK = 1.05


class Camera:
    can_wait = False

    def __init__(self, address: Address, spec: Spec, data: DataSettings) -> None:
        self._address, self._spec, self._data = address, spec, data
        self._options = ReadOptions.of(spec, data)

    def read(self) -> Generator[Message | None]:
        av = extras.require("av")
        images.require_image_shape(self._spec.shape)
        if not (self._options.ignores_context or Clock(self._options).takes_times):
            raise CuelineError(
                "A frame's context is its time, but the source's contexts were numbers. Start a "
                "project with --period 24, or with --context none."
            )
        url, rate = self._address.resolved().geturl(), video.FrameRate(self._data.frame_rate)
        try:
            with av.open(url, "r", "rtsp", _OPTIONS, timeout=_TIMEOUT_SECONDS) as container:
                for packet in self._needed(container):
                    yield None
                    with suppress(av.InvalidDataError):  # The next key frame mends the picture.
                        for frame in packet.decode() if packet else ():
                            if not frame.is_corrupt and rate.takes(_seconds(frame)):
                                yield self._message(frame)
        except av.ExitError:
            raise CuelineError(f"The camera sent nothing for {_TIMEOUT_SECONDS:g} s.") from None
        except av.HTTPUnauthorizedError:
            raise CuelineError("The camera refused the user name or password (401).") from None
        except av.HTTPNotFoundError:
            raise CuelineError("The server has no stream at this path (404).") from None
        except av.FFmpegError as error:  # Its text has the address, password and all.
            raise CuelineError(f"{error.strerror}.") from None
        raise CuelineError("The camera ended the stream.")

    def _needed(self, container: InputContainer) -> Iterator[Packet | None]:
        """Decoding costs most of all, so only key frames are decoded if they come often enough."""
        if not container.streams.video:
            raise CuelineError("The stream has no video track.")
        stream, last_key, keys_suffice = container.streams.video[0], -math.inf, False
        stream.codec_context.thread_count = 1  # A hundred cameras share the cores.
        for packet in container.demux(stream):
            if packet.is_keyframe:
                gap, last_key = _seconds(packet) - last_key, _seconds(packet)
                keys_suffice = 0 < gap * self._data.frame_rate < _KEY_FRAME_SLACK
            yield packet if packet.is_keyframe or not keys_suffice else None

    def _message(self, frame: VideoFrame) -> Message:
        received, size = now(), image_sets.sizes([video.header_of(frame)], self._options)
        ignored = self._options.ignores_context
        context = None if ignored else as_context(received, 1, self._spec, self._data)
        samples = Samples(video.pixels(frame, self._spec.shape)[None], context, size=size)
        return Message(samples, received)


def _seconds(part: Packet | VideoFrame) -> float:
    """By the camera's clock, which the network's delays do not disturb."""
    if part.pts is None or part.time_base is None:
        return time.monotonic()
    return float(part.pts * part.time_base)
