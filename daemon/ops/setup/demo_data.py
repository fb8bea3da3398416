"""The demo's data: handwritten digits that rotate."""

from pathlib import Path

import numpy as np
from PIL import Image

from cueline.daemon.stream import files
from cueline.store.records import Samples


def turn(images: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Rotate each image counter-clockwise by its angle in degrees."""
    pairs = zip(images.reshape(images.shape[:3]), angles, strict=True)
    return np.stack(
        [np.asarray(Image.fromarray(i).rotate(a, Image.Resampling.BILINEAR)) for i, a in pairs]
    )


def bundled(rng: np.random.Generator) -> tuple[Samples, Samples, Samples]:
    """Source, stream and test digits from scikit-learn's 1,797, in disjoint sets."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    small = (digits.images * (255 / 16)).astype(np.uint8)
    large = [Image.fromarray(image).resize((18, 20), Image.Resampling.BICUBIC) for image in small]
    images = np.pad(np.array(large), ((0, 0), (4, 4), (5, 5)))  # Room to turn in.
    everything = Samples(images, y=digits.target)[rng.permutation(len(images))]
    # There are too few for a stream, so each passes by ten times, at different angles.
    passes = np.concatenate([700 + rng.permutation(700) for _ in range(10)])
    return everything[:700], everything[passes], everything[1400:]


def from_mnist(path: Path, rng: np.random.Generator) -> tuple[Samples, Samples, Samples]:
    """Source, stream and test digits from a file in the layout of `keras.datasets.mnist`."""
    train, test = (files.read_split(path, suffix) for suffix in ("_train", "_test"))
    size = len(train) // 6
    return train[:size], train[size + rng.permutation(len(train) - size)], test
