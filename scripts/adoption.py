"""Adopt full-sized networks: is version 1 the original, and does it adapt?

uv run --with huggingface-hub --with safetensors scripts/adoption.py --data DATA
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
from benchmark import Run, summarise
from keras import layers

APPLICATIONS = ("MobileNetV2", "MobileNetV3Small", "EfficientNetB0", "ResNet50")


def resnet18(shape: tuple[int, ...]) -> keras.Model:
    """timm's ImageNet weights (Wightman et al.) in Keras layers, for grey images."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def unit(x: keras.KerasTensor, conv: str, norm: str, stride: int = 1) -> keras.KerasTensor:
        kernel = weights[f"{conv}.weight"].transpose(2, 3, 1, 0)
        convolution = layers.Conv2D(kernel.shape[3], len(kernel), stride, use_bias=False)
        normalisation = layers.BatchNormalization(epsilon=1e-5)
        x = normalisation(convolution(layers.ZeroPadding2D(len(kernel) // 2)(x)))
        convolution.set_weights([kernel])
        parts = ("weight", "bias", "running_mean", "running_var")
        normalisation.set_weights([weights[f"{norm}.{part}"] for part in parts])
        return x

    image = keras.Input(shape)
    x = layers.Resizing(96, 96)(layers.Concatenate()([image] * 3))
    x = layers.Normalization(mean=[124, 116, 104], variance=np.square([58.4, 57.1, 57.4]))(x)
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D()(layers.ReLU()(unit(x, "conv1", "bn1", 2))))
    for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        branch = layers.ReLU()(unit(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks))
        skip = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = layers.ReLU(name=block.replace(".", "_"))(
            skip + unit(branch, f"{block}.conv2", f"{block}.bn2")
        )
    return keras.Model(image, layers.GlobalAveragePooling2D()(x), name="resnet18")


def transferred(source: scenarios.Arrays) -> keras.Model:
    """A new last layer, fitted on ResNet-18's features."""
    base, classes = resnet18(source["x"].shape[1:]), np.unique(source["y"], return_inverse=True)[1]
    head = keras.Sequential([layers.Dense(classes.max() + 1, activation="softmax")])
    head.compile("adam", "sparse_categorical_crossentropy")
    head.fit(base.predict(source["x"], verbose=0), classes, epochs=60, verbose=0)
    return keras.Model(base.input, head(base.output))


def convnet(source: scenarios.Arrays) -> keras.Model:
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


ADAPTED: dict[str, tuple[str, Callable[[scenarios.Arrays], keras.Model]]] = {
    "resnet18": ("coil20", transferred),
    "convnet": ("rotate", convnet),
    "convnet-still": ("still", convnet),
}


def adapt(name: str, data: Path, folder: Path, seed: int) -> None:
    title, build = ADAPTED[name]
    scenario = scenarios.SCENARIOS[title](data, np.random.default_rng(seed))
    build(scenario.source).save(folder / "my.keras")
    scenario = replace(scenario, options=scenario.options | {"model": folder / "my.keras"})
    for label, source in {"with its source": scenario.source, "alone": {}}.items():
        run = Run(folder / label, {})
        run.folder.mkdir()
        run.play(replace(scenario, source=source), seed)
        click.echo(f"{name} {label}: {split_of(run)}, {run.account()}")
        summarise(title, [run])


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
    run = Run(folder, {})
    run.timed("init", ".", "--model", "my.keras", "--domain-width", 1)
    run.labels(folder / "test.npz")
    error = np.abs(np.load(folder / "out.npz")["probabilities"] - model.predict_on_batch(x)).max()
    click.echo(f"{name}: init {run.seconds:.0f} s, {split_of(run)}, largest difference {error:.0e}")


def split_of(run: Run) -> str:
    settings = yaml.safe_load((run.folder / "config.yaml").read_text())["model"]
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
