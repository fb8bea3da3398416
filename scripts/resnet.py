"""Make the model of `crops-resnet`: timm's ResNet-18 (Wightman et al.), fine-tuned by day.

uv run --group benchmark scripts/resnet.py --data DATA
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

_BATCH = 64
_PEAK_RATE = 1e-3


def resnet18(shape: tuple[int, ...], side: int, file: Path | None = None) -> keras.Model:
    """ImageNet's pooled features of images with pixels from 0 to 255, resized to `side`."""
    from safetensors.numpy import load_file

    if file is None:
        from huggingface_hub import hf_hub_download

        file = Path(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    weights = load_file(file)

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
    x = layers.Concatenate()([image] * 3) if shape[-1] == 1 else image
    x = layers.Normalization(mean=[124, 116, 104], variance=[58.4**2, 57.1**2, 57.4**2])(x)
    x = layers.Resizing(side, side)(x)
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D()(layers.ReLU()(unit(x, "conv1", "bn1", 2))))
    for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        branch = layers.ReLU()(unit(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks))
        skip = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = layers.ReLU(name=block.replace(".", "_"))(
            skip + unit(branch, f"{block}.conv2", f"{block}.bn2")
        )
    return keras.Model(image, layers.GlobalAveragePooling2D()(x), name="resnet18")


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
    # Keras's 0.99 leaves the statistics far behind the weights in so short a training.
    norms = {n: n.momentum for n in model.layers if isinstance(n, layers.BatchNormalization)}
    for norm in norms:
        norm.momentum = 0.9
    trained = keras.Model(model.input, model.output)  # The optimiser stays out of a saved model.
    trained.compile(
        keras.optimizers.AdamW(keras.optimizers.schedules.CosineDecay(rate, steps)),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    trained.fit(x, y.astype(np.int32), batch_size=_BATCH, shuffle=False, verbose=0)
    for norm, momentum in norms.items():
        norm.momentum = momentum


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option(
    "--models", type=click.Path(path_type=Path), help="Where it goes. [default: DATA/../models]"
)
@click.option(
    "--weights",
    type=click.Path(exists=True, path_type=Path),
    help="A copy of model.safetensors from timm/resnet18.a1_in1k. [default: downloaded]",
)
@click.option("--epochs", default=4.0)
@click.option("--seed", default=0)
def main(data: Path, models: Path | None, weights: Path | None, epochs: float, seed: int) -> None:
    keras.utils.set_random_seed(seed)
    source = photographs.crops(data, rng := np.random.default_rng(seed)).source
    base = resnet18(source["x"].shape[1:], 64, weights)
    model = keras.Model(base.input, layers.Dense(len(np.unique(source["y"])))(base.output))
    fine_tune(model, source, math.ceil(epochs * len(source["x"]) / _BATCH), _PEAK_RATE, rng)
    (folder := models or data.resolve().parent / "models").mkdir(parents=True, exist_ok=True)
    model.save(folder / photographs.CROPS_MODEL)
    click.echo(folder / photographs.CROPS_MODEL)


if __name__ == "__main__":
    main()
