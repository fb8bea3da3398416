"""Adopt full-sized networks: is version 1 the original, and does it adapt?

uv run --group benchmark scripts/adoption.py --data DATA
"""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click
import keras
import numpy as np
import scenarios
import yaml
from benchmark import Run, account
from forms import Arrays
from keras import layers
from resnet import pretrained
from results import summarise
from timing import cueline, seconds

APPLICATIONS = ("MobileNetV2", "MobileNetV3Small", "EfficientNetB0", "ResNet50")


def transferred(source: Arrays) -> keras.Model:
    """A new last layer, fitted on ResNet-18's features."""
    base = pretrained(source["x"].shape[1:], 96)
    classes = np.unique(source["y"], return_inverse=True)[1]
    head = keras.Sequential([layers.Dense(classes.max() + 1, activation="softmax")])
    head.compile("adam", "sparse_categorical_crossentropy")
    head.fit(base.predict(source["x"], verbose=0), classes, epochs=60, verbose=0)
    return keras.Model(base.input, head(base.output))


def convnet(source: Arrays) -> keras.Model:
    """A small network with batch normalisation, trained the usual way."""
    parts = [keras.Input((28, 28, 1)), layers.Rescaling(1 / 255)]
    for filters in (16, 32):
        parts += [layers.Conv2D(filters, 3), layers.BatchNormalization(momentum=0.9)]
        parts += [layers.ReLU(), layers.MaxPooling2D()]
    parts += [layers.Flatten(), layers.Dense(128, activation="relu"), layers.Dropout(0.3)]
    model = keras.Sequential([*parts, layers.Dense(10, activation="softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(source["x"], source["y"], batch_size=64, epochs=6, verbose=0)
    return model


ADAPTED: dict[str, tuple[str, Callable[[Arrays], keras.Model]]] = {
    "resnet18": ("coil20", transferred),
    "convnet": ("rotate", convnet),
    "convnet-still": ("still", convnet),
}


def adapt(name: str, data: Path, folder: Path, seed: int) -> None:
    title, build = ADAPTED[name]
    scenario = scenarios.SCENARIOS[title](data, np.random.default_rng(seed))
    build(scenario.source).save(folder / "my.keras")
    for label, source in {"with its source": scenario.source, "alone": {}}.items():
        run = Run(folder / label, replace(scenario, source=source, model="my.keras"), {})
        result = run.play(folder, seed)
        click.echo(f"{name} {label}: {split_of(folder / label)}, {account(result)}")
        summarise(title, [result])


def compare(name: str, folder: Path) -> None:
    """Untrained, but with batch statistics that keep each layer's outputs in a usual range."""
    model = getattr(keras.applications, name)(weights=None, classes=10, input_shape=(224, 224, 3))
    x = np.random.default_rng(0).integers(256, size=(8, 7, 7, 3), dtype=np.uint8)
    x = x.repeat(32, 1).repeat(32, 2)
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0
    model(x.astype(np.float32), training=True)
    model.save(folder / "my.keras")
    np.savez(folder / "test.npz", x=x)
    init = seconds(lambda: cueline(folder, "init", ".", "--model", "my.keras", "--domain-width", 1))
    cueline(folder, "predict", "test.npz", "--output", "out.npz")
    error = np.abs(np.load(folder / "out.npz")["probabilities"] - model.predict_on_batch(x)).max()
    click.echo(f"{name}: init {init:.0f} s, {split_of(folder)}, largest difference {error:.0e}")


def split_of(folder: Path) -> str:
    settings = yaml.safe_load((folder / "config.yaml").read_text())["model"]
    return f"trunk to {settings['trunk_end']}"


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*APPLICATIONS, *ADAPTED]))
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--seed", default=0)
def main(names: tuple[str, ...], data: Path, seed: int) -> None:
    for name in names or (*APPLICATIONS, *ADAPTED):
        keras.utils.set_random_seed(seed)
        with tempfile.TemporaryDirectory() as folder:
            if name in ADAPTED:
                adapt(name, data, Path(folder), seed)
            else:
                compare(name, Path(folder))


if __name__ == "__main__":
    main()
