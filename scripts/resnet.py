"""Make the model of `crops-resnet`: timm's ResNet-18 (Wightman et al.), fine-tuned by day.

uv run scripts/resnet.py --data DATA
"""

import math
from pathlib import Path

import cueline.daemon.learn  # noqa: F401  # isort: skip  It turns oneDNN on, before Keras loads.

import click
import keras
import numpy as np
from forms import Arrays
from keras import layers
from scenarios import photographs

from cueline.daemon.learn.networks.convolutions import with_quick_convolutions
from cueline.daemon.learn.networks.resnet import MOMENTUM, ResNet
from cueline.daemon.ops.setup.backbones import weights_of
from cueline.daemon.progress import silent

_BATCH = 64
_PEAK_RATE = 1e-3


def pretrained(shape: tuple[int, ...], side: int, backbone: str = "resnet18") -> keras.Model:
    """ImageNet's pooled features of images with pixels from 0 to 255, resized to `side`."""
    image, resnet = keras.Input(shape), ResNet(weights_of(backbone, silent))
    stages = resnet(layers.Resizing(side, side)(resnet.scaling(shape[-1])(image)))
    return keras.Model(image, layers.GlobalAveragePooling2D()(stages[-1]), name="resnet")


def fine_tune(
    model: keras.Model, samples: Arrays, steps: int, rate: float, rng: np.random.Generator
) -> None:
    """All weights of a model that gives logits, by AdamW with a rate that falls to zero.

    Half of the images are mirrored, and nothing else is augmented.
    """
    epochs = math.ceil(steps * _BATCH / len(samples["x"]))
    rows = np.concatenate([rng.permutation(len(samples["x"])) for _ in range(epochs)])
    x, y = (samples[name][rows[: steps * _BATCH]] for name in ("x", "y"))
    mirrored = rng.random(len(x)) < 0.5
    x[mirrored] = x[mirrored, :, ::-1]
    trained = with_quick_convolutions(keras.models.clone_model(model))
    trained.set_weights(model.get_weights())
    for layer in trained.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = MOMENTUM
    trained.compile(
        keras.optimizers.AdamW(keras.optimizers.schedules.CosineDecay(rate, steps)),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    trained.fit(x, y.astype(np.int32), batch_size=_BATCH, shuffle=False, verbose=0)
    model.set_weights(trained.get_weights())


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option(
    "--models", type=click.Path(path_type=Path), help="Where it goes. [default: DATA/../models]"
)
@click.option("--backbone", default="resnet18", help="As for `cueline init`.")
@click.option("--epochs", default=4.0)
@click.option("--seed", default=0)
def main(data: Path, models: Path | None, backbone: str, epochs: float, seed: int) -> None:
    keras.utils.set_random_seed(seed)
    source = photographs.crops(data, rng := np.random.default_rng(seed)).source
    base = pretrained(source["x"].shape[1:], 64, backbone)
    model = keras.Model(base.input, layers.Dense(len(np.unique(source["y"])))(base.output))
    fine_tune(model, source, math.ceil(epochs * len(source["x"]) / _BATCH), _PEAK_RATE, rng)
    (folder := models or data.resolve().parent / "models").mkdir(parents=True, exist_ok=True)
    model.save(folder / photographs.CROPS_MODEL)
    click.echo(folder / photographs.CROPS_MODEL)


if __name__ == "__main__":
    main()
