"""Input noise for the student. None of it imitates a drift: no turning, scaling or dimming."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_SHIFT = 0.07
_CUT = 0.2
"""Both are shares of the image's side."""
_JITTER = 0.3
"""A share of each feature's standard deviation."""
_MIXUP_ALPHA = 0.2


class Augmentation:
    """Sized from the samples that it is made with."""

    def __init__(self, samples: np.ndarray) -> None:
        some = samples[:: max(1, len(samples) // 256)]
        # Anything else is a feature vector, or what a frozen trunk made of an image.
        self._is_image = samples.dtype == np.uint8
        if self._is_image:
            self._background = np.median(some, axis=(0, 1, 2)).astype(samples.dtype)
        else:
            self._spread = (_JITTER * some.std(0, dtype=float)).astype(np.float32)

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not self._is_image:
            return x + self._spread * rng.standard_normal(x.shape, dtype=np.float32)
        return np.where(cutout_mask(x, _CUT, rng), self._background, shifted(x, rng))


def mixup(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Mixup (Zhang et al. 2018): it keeps the student from learning wrong labels by heart."""
    share = rng.beta(_MIXUP_ALPHA, _MIXUP_ALPHA, len(x)).astype(np.float32)

    def mixed(values: np.ndarray) -> np.ndarray:
        flat = values.reshape(len(values), -1).astype(np.float32)
        return (flat + share[:, None] * (np.roll(flat, 1, axis=0) - flat)).reshape(values.shape)

    return mixed(x), mixed(y)


def shifted(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count, height, width, _ = x.shape
    down, across = round(_SHIFT * height), round(_SHIFT * width)
    padded = np.pad(x, ((0, 0), (down, down), (across, across), (0, 0)), mode="edge")
    views = sliding_window_view(padded, (height, width), axis=(1, 2))
    rows, columns = (rng.integers(2 * reach + 1, size=count) for reach in (down, across))
    return np.moveaxis(views[np.arange(count), rows, columns], 1, -1)


def cutout_mask(images: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of one box in each image, whose sides are `share` of the image's."""
    down, across = (
        np.abs(np.arange(side) - rng.uniform(0, side, (len(images), 1))) < share * side / 2
        for side in images.shape[1:3]
    )
    return down[:, :, None, None] & across[:, None, :, None]
