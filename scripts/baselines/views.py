"""ROID's augmented view of colour images. As in its authors' code, a batch shares one draw."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

_LUMA = np.array([[0.299], [0.587], [0.114]])


def augmented(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    x = 255 * _moved(_recoloured(images / 255, rng), rng)
    return (x[:, :, ::-1] if rng.random() < 0.5 else x).astype(np.float32, order="C")


def _recoloured(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Brightness, contrast, saturation, hue and gamma, in that order."""

    def stretched(x: np.ndarray, origin: np.ndarray | float, most: float) -> np.ndarray:
        return (origin + (x - origin) * rng.uniform(1 - most, 1 + most)).clip(0, 1)

    x = stretched(x, 0, 0.4)
    x = stretched(x, (x @ _LUMA).mean((1, 2), keepdims=True), 0.3)
    x = stretched(x, x @ _LUMA, 0.5)
    about_grey = np.full(3, 2 * np.pi * rng.uniform(-0.06, 0.06) / np.sqrt(3))
    return (x @ Rotation.from_rotvec(about_grey).as_matrix()).clip(0, 1) ** rng.uniform(0.7, 1.3)


def _moved(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turned, scaled and shifted, with the edges reflected."""
    angle, size = np.radians(rng.uniform(-15, 15)), np.array(x.shape[1:3])
    cos, sin = np.array([np.cos(angle), np.sin(angle)]) / rng.uniform(0.9, 1.1)
    matrix, centre = np.array([[cos, -sin], [sin, cos]]), (size - 1) / 2
    offset = centre - matrix @ centre + size * rng.uniform(-1 / 8, 1 / 8, 2)
    planes = np.moveaxis(x, -1, 1)
    moved = [
        ndimage.affine_transform(plane, matrix, offset, order=1, mode="mirror")
        for plane in planes.reshape(-1, *size)
    ]
    return np.moveaxis(np.reshape(moved, planes.shape), 1, -1)
