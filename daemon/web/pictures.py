"""Samples as thumbnails that are embedded in the page."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from cueline.daemon.measure.similarity import evenly
from cueline.daemon.stream.read.imagery.images import as_image
from cueline.daemon.text import printable
from cueline.store.tasks.detection import CLASS, SCORE, in_pixels

_SIDE, _QUALITY = 128, 97
_FRAME_SIDE = 512
_COLOURS = ("#3dff6e", "#ffd93d", "#4dc9ff", "#ff6ec7", "#ff8c3d", "#b79cff", "#ffffff")
_BAR_HEIGHT, _MAX_BARS = 24, 48


def of(samples: np.ndarray, count: int) -> list[str]:
    """Data URLs. A feature vector is drawn as bars, with one scale for all samples."""
    samples = samples[evenly(len(samples), count)]
    return [_url(image) for image in (samples if samples.ndim == 4 else _bars(samples))]


def with_boxes(frame: np.ndarray, boxes: np.ndarray, names: Sequence[int | str]) -> str:
    """A data URL of the frame, with these rows of a detector's output drawn on it."""
    height, width = (round(side * _FRAME_SIDE / max(frame.shape[:2])) for side in frame.shape[:2])
    image = as_image(frame).convert("RGB").resize((width, height))
    pen, corners = ImageDraw.Draw(image), in_pixels(boxes[None], np.array([[height, width]]))[0]
    for box, place in zip(boxes[::-1], corners[::-1].tolist(), strict=True):
        colour = _COLOURS[(index := int(box[CLASS])) % len(_COLOURS)]
        pen.rectangle(place, outline=colour, width=2)
        text = f"{printable(str(names[index]))[:20]} {box[SCORE]:.2f}"
        if pen.textlength(text) < 2 * (place[2] - place[0]):  # Text would hide small boxes.
            corner = place[0], max(place[1] - 12, 0)
            pen.text(corner, text, colour, stroke_width=1, stroke_fill="black")
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg(image)).decode()}"


def jpeg(image: Image.Image) -> bytes:
    """Encoded anew, so that any format shows, and no metadata leaves the machine."""
    image.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=_QUALITY, subsampling=0)
    return file.getvalue()


def _url(pixels: np.ndarray) -> str:
    image = Image.fromarray(pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0])
    image.thumbnail((_SIDE, _SIDE))
    image.save(file := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _bars(vectors: np.ndarray) -> np.ndarray:
    values = np.arcsinh(vectors[:, evenly(vectors.shape[1], _MAX_BARS)].astype(float))
    heights = (values - values.min()) / (np.ptp(values) or 1)
    filled = heights[:, None, :] >= np.linspace(1, 0, _BAR_HEIGHT)[:, None]
    wide = filled.repeat(max(1, _BAR_HEIGHT // values.shape[1]), axis=2)
    return np.where(wide, 90, 235).astype(np.uint8)[..., None]
