"""The power of images in bands of spatial frequency, which shows light, sharpness and noise."""

from functools import cache

import numpy as np
from scipy import fft, sparse

_RINGS, _DIRECTIONS = 8, 3
_CHUNK_VALUES = 2**22


def spectra(images: np.ndarray) -> np.ndarray:
    """The DCT over height, width and channels. The last parts brightness from colour."""
    return fft.dctn(images.astype(np.float32), axes=(1, 2, 3), norm="ortho")


@cache
def bands(size: tuple[int, int]) -> np.ndarray:
    """The band of each frequency, by its ring and its direction. Band 0 is the image's mean."""
    down, across = np.arange(size[0])[:, None] / size[0], np.arange(size[1]) / size[1]
    ring = (_RINGS * np.hypot(down, across)).astype(int)
    direction = np.minimum(np.arctan2(down, across) * 2 / np.pi * _DIRECTIONS, _DIRECTIONS - 1)
    band = ring * _DIRECTIONS + direction.astype(int)
    band[0, 0] = -1
    return np.unique(band, return_inverse=True)[1].reshape(size)


def band_powers(images: np.ndarray) -> np.ndarray:
    """The mean power as [image, band, colour component]."""
    band = bands(images.shape[1:3]).ravel()
    means = sparse.csr_array((1 / np.bincount(band)[band], (band, np.arange(band.size))), dtype="f")
    powers = []
    for chunk in chunks(images):
        squares = np.moveaxis(np.square(spectra(chunk)), 0, 2).reshape(band.size, -1)
        powers.append((means @ squares).reshape(-1, len(chunk), chunk.shape[-1]).swapaxes(0, 1))
    return np.concatenate(powers)


def chunks(images: np.ndarray) -> list[np.ndarray]:
    """Parts that are small enough to be worked on as floats."""
    return np.array_split(images, min(images.size // _CHUNK_VALUES + 1, len(images) or 1))
