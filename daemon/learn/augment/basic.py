"""Standard augmentations. None imitates a drift, so there is no rotation, scaling or dimming."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_SHIFT, _CUTOUT = 0.07, 0.2
"""Both are shares of the image's side."""
_JITTER = 0.3
"""The Gaussian noise on a feature, as a share of its standard deviation."""
_MIXUP_ALPHA = 0.2


class Augmentation:
    """Shift and cutout for images, and Gaussian noise for features, scaled to suit `samples`."""

    def __init__(self, samples: np.ndarray) -> None:
        subset = samples[:: max(1, len(samples) // 256)]
        # Anything else is a feature vector, or the feature map of a frozen trunk.
        self.is_image = samples.dtype == np.uint8
        if self.is_image:
            self._background = np.median(subset, axis=(0, 1, 2)).astype(samples.dtype)
        else:
            self._noise_std = (_JITTER * subset.std(0, dtype=float)).astype(np.float32)

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not self.is_image:
            return x + self._noise_std * rng.standard_normal(x.shape, dtype=np.float32)
        return np.where(cutout_mask(x, _CUTOUT, rng), self._background, shifted(x, rng))


def mixup(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Mixup (Zhang et al. 2018), which keeps the model from memorising wrong pseudo-labels."""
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
