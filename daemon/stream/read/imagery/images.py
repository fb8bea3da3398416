"""One image or mask as an array. Training and serving both come through here."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from cueline.daemon.stream.read.errors import MAX_FILE_BYTES, decoding, limit
from cueline.daemon.stream.validate import BadInputError

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp")
KINDS = "PNG, JPEG, TIFF, BMP, PGM, PPM or WebP"
MAX_PIXELS, MAX_SIDE = 64_000_000, 65_535
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "PPM", "WEBP")
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"BM", b"P5", b"P6", b"RIFF")
START = re.compile(
    rb"\x89PNG|\xff\xd8|II\*\0|MM\0\*|BM.{4}\0{4}|P[2356]\s+(#|\d+\s+\d+\s)|RIFF.{4}WEBP", re.DOTALL
)
"""Matches the first bytes of an image, but not of a table whose header starts with "BMI"."""
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_ORIENTATION, _EXIF, _WRITTEN, _TAKEN, _TAKEN_OFFSET = 0x112, 0x8769, 0x132, 0x9003, 0x9011
_SIDEWAYS = (5, 6, 7, 8)
_DRAFT_MARGIN, _DRAFT_SIDE = 4, 512
_TOO_LARGE = f"the image has over {MAX_PIXELS:,} pixels, or {MAX_SIDE:,} on a side. Scale it down."


@dataclass(frozen=True)
class Header:
    size: tuple[int, int]
    """Height and width, once upright."""
    orientation: int
    grey: bool
    deep: bool
    """More than 8 bits a pixel."""
    taken: str | None
    seconds: float | None = None
    """For a frame of a video, its time since the start, which is what `taken` gives."""

    @classmethod
    def of(cls, image: Image) -> Self:
        exif = image.getexif()
        orientation = exif.get(_ORIENTATION, 1)
        turned = orientation in _SIDEWAYS and image.format != "TIFF"  # Pillow has turned its size.
        details = exif.get_ifd(_EXIF)
        taken = str(details.get(_TAKEN) or exif.get(_WRITTEN) or "").strip("\0 ")
        offset = str(details.get(_TAKEN_OFFSET, "")).strip("\0 :")
        deep = image.mode.startswith("I")
        return cls(
            size=image.size if turned else (image.height, image.width),
            orientation=orientation,
            grey=deep or image.mode in ("1", "L", "LA"),
            deep=deep,
            # A camera whose clock was never set writes blanks or zeros.
            taken=taken + offset if taken.strip("0: ") else None,
        )


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read_header(source: Path) -> Header:
    with _opened(source) as image:
        return Header.of(image)


def read_image(
    source: Path | bytes, shape: tuple[int, ...], bits: int
) -> tuple[np.ndarray, Header]:
    """Upright uint8 pixels, stretched to `shape`."""
    require_image_shape(shape)
    with _opened(source) as image:
        header = Header.of(image)
        # A large JPEG decodes many times faster at a fraction of its size.
        side = max(shape[:2])
        image.draft(None, (max(min(_DRAFT_MARGIN * side, _DRAFT_SIDE), side),) * 2)
        return stretched(_upright(image, bits), shape), header


def require_image_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 3:
        raise BadInputError("this is an image, but the model takes feature vectors.")


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise BadInputError(_TOO_LARGE)


def stretched(image: Image, shape: tuple[int, ...]) -> np.ndarray:
    from PIL import Image

    height, width, channels = shape
    image = image if image.mode == _MODES[channels] else image.convert(_MODES[channels])
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)).reshape(shape)


def as_image(pixels: np.ndarray) -> Image:
    from PIL import Image

    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def read_upright(source: Path, bits: int) -> Image:
    """At full size."""
    with _opened(source) as image:
        return _upright(image, bits).convert("RGB")


def read_mask(source: Path, shape: tuple[int, ...], of: Header) -> np.ndarray:
    """The class values of a mask, turned and stretched as its image is."""
    from PIL import Image, ImageOps

    with _opened(source) as mask:
        if mask.format in ("JPEG", "MPO", "WEBP"):
            raise BadInputError(
                "JPEG blurs a mask's class values, and WebP may. Save masks as PNG."
            )
        own = Header.of(mask)
        mask.load()
        # A mask that is as wide as the upright image was drawn on that, and needs no turning.
        drawn_upright = of.orientation in _SIDEWAYS and _same_aspect(own.size, of.size)
        if own.orientation == 1 and not (drawn_upright and of.size[0] != of.size[1]):
            mask.getexif()[_ORIENTATION] = of.orientation
        upright = ImageOps.exif_transpose(mask)
        if not _same_aspect((upright.height, upright.width), of.size):
            raise BadInputError(
                f"the mask is {upright.width}×{upright.height}, but its image is "
                f"{of.size[1]}×{of.size[0]}. Give it the same proportions."
            )
        # Pillow would blend the colours of an image with alpha, so the values are taken out first.
        values = Image.fromarray(_class_values(upright))
        return np.asarray(values.resize((shape[1], shape[0]), Image.Resampling.NEAREST))


@contextmanager
def _opened(source: Path | bytes) -> Iterator[Image]:
    from PIL import Image

    size = len(source) if isinstance(source, bytes) else source.stat().st_size
    limit("the image", size, MAX_FILE_BYTES, "Scale it down.")
    content = source if isinstance(source, bytes) else source.read_bytes()
    # Pillow warns of odd EXIF and large sizes.
    with decoding(content[:4], _SIGNATURES, KINDS), warnings.catch_warnings(action="ignore"):
        try:
            with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
                _check(image)
                yield image
        except Image.DecompressionBombError:
            raise BadInputError(_TOO_LARGE) from None
        except Image.UnidentifiedImageError:
            raise ValueError("no header") from None


def _check(image: Image) -> None:
    check_size(*image.size)
    if image.mode == "F":
        raise BadInputError("the pixels are floats, of unknown range. Save it with 8 or 16 bits.")
    # A phone's JPEG (MPO) may hold a preview or depth map as well, which is no sample.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise BadInputError("the file holds several images. Save each as a file of its own.")


def _upright(image: Image, bits: int) -> Image:
    from PIL import ImageOps

    bits = 16 if image.format == "PPM" else bits  # Pillow scales a PPM to 16 bits.
    ImageOps.exif_transpose(image, in_place=True)
    return _eight_bit(image, bits)


def _eight_bit(image: Image, bits: int) -> Image:
    from PIL import Image

    if not image.mode.startswith("I"):
        return image
    values = np.asarray(image)  # Pillow's own conversion would clip at 255.
    if values.min() < 0 or values.max() >= 2**bits:
        raise BadInputError(
            f"the pixels run from {values.min()} to {values.max()}, beyond the {bits} bits of "
            "data.bit_depth."
        )
    return Image.fromarray((values >> (bits - 8)).astype(np.uint8))


def _same_aspect(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether the proportions are the same, to within a rounded pixel."""
    return abs(size[0] * other[1] - size[1] * other[0]) < max(*size, *other)


def _class_values(mask: Image) -> np.ndarray:
    values = np.asarray(mask.convert("L") if mask.mode == "1" else mask)
    if mask.mode == "1":
        return (values > 0).astype(np.uint8)
    if values.ndim == 2:
        return values if values.dtype == np.uint8 else values.astype(np.int32)
    if mask.mode.startswith("RGB") and (values[..., :3] != values[..., :1]).any():
        raise BadInputError(
            "the mask is in colours. Save it as a grey or palette image of class values."
        )
    return np.ascontiguousarray(values[..., 0])
