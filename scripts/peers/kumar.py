"""Gradual self-training as Kumar, Ma and Liang (2020) describe it, in plain Keras.

`source FOLDER` trains on source.npz; `stream FOLDER` adapts to stream.npz; `test FOLDER` scores.
"""

import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers

WINDOW, EPOCHS = 2_000, 10


def images(file: Path) -> np.ndarray:
    return np.load(file)["x"][..., None] / np.float32(255)


def source(folder: Path) -> None:
    convolutions = [layers.Conv2D(32, 5, 2, "same", activation="relu") for _ in range(3)]
    rest = [layers.Dropout(0.5), layers.BatchNormalization(), layers.Flatten()]
    model = keras.Sequential(
        [keras.Input((28, 28, 1)), *convolutions, *rest, layers.Dense(10, "softmax")]
    )
    model.compile("adam", "sparse_categorical_crossentropy")
    file = folder / "source.npz"
    model.fit(images(file), np.load(file)["y"], epochs=EPOCHS, verbose=0)
    model.save(folder / "source.keras")


def stream(folder: Path) -> None:
    model, x = keras.saving.load_model(folder / "source.keras"), images(folder / "stream.npz")
    for window in np.split(x, len(x) // WINDOW):
        chances = model.predict(window, verbose=0)
        sure = chances.max(1) >= np.quantile(chances.max(1), 0.1)
        model.fit(window[sure], chances[sure].argmax(1), epochs=EPOCHS, verbose=0)
    model.save(folder / "adapted.keras")


def test(folder: Path) -> None:
    model, file = keras.saving.load_model(folder / "adapted.keras"), folder / "test.npz"
    print(100 * (model.predict(images(file), verbose=0).argmax(1) == np.load(file)["y"]).mean())


if __name__ == "__main__":
    {"source": source, "stream": stream, "test": test}[sys.argv[1]](Path(sys.argv[2]))
