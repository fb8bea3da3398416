"""Samples as thumbnails that are embedded in the page."""

import base64
import io

import numpy as np
from PIL import Image

from cueline.daemon.measure.similarity import evenly

_SIDE, _QUALITY = 128, 97
_BAR_HEIGHT, _MAX_BARS = 24, 48


def of(samples: np.ndarray, count: int) -> list[str]:
    """Data URLs. A feature vector is drawn as bars, with one scale for all samples."""
    samples = samples[evenly(len(samples), count)]
    return [_url(image) for image in (samples if samples.ndim == 4 else _bars(samples))]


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
