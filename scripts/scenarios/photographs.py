"""Scenarios on colour photographs, most of them with a pretrained network."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from forms import Arrays

from scenarios import drifts
from scenarios.base import UNSCORED, Builder, Scenario, along, at, recorded, take, train_and_test

CIFAR_MODEL = "cifar10_resnet18.keras"
CROPS_MODEL = "bdd_crops_resnet18.keras"
"""scripts/resnet.py makes it."""
CORRUPTIONS = {
    "shot-noise": "shot_noise",
    "motion-blur": "motion_blur",
    "snow": "snow",
    "frost": "frost",
    "pixelate": "pixelate",
    "elastic": "elastic_transform",
}
SEALED_CORRUPTIONS = {
    "impulse-noise": "impulse_noise",
    "zoom-blur": "zoom_blur",
    "fog": "fog",
    "spatter": "spatter",
}
RandomDrift = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


def cifar(data: Path) -> tuple[Arrays, Arrays, Arrays]:
    """The source, and the clean images of the stream and of the test."""
    train, test = train_and_test(data, "cifar10")
    return train, take(test, slice(2_000, 8_000)), take(test, slice(2_000))


def ramp(count: int, stop: float = 1) -> np.ndarray:
    return np.linspace(0, stop, count)


def step(count: int) -> np.ndarray:
    return (np.arange(count) >= count / 2).astype(float)


def drifting(
    data: Path,
    rng: np.random.Generator,
    drift: RandomDrift,
    contexts: Callable[[int], np.ndarray] = ramp,
    classes: int = 10,
) -> Scenario:
    """The stream holds the first so many `classes`, and the test lies at its last context."""
    source, stream, test = cifar(data)
    stream = take(stream, stream["y"] < classes)
    s = contexts(len(stream["x"]))

    def changed(images: np.ndarray, strengths: np.ndarray) -> np.ndarray:
        return drift(images, strengths, rng)

    return Scenario(
        source,
        [at(stream, s, changed)],
        {"test": at(test, s[-1], changed)},
        {"domain-width": 0.1},
        model=CIFAR_MODEL,
        reference=partial(at, source, s[-1], changed),
    )


def without_source(data: Path, rng: np.random.Generator, drift: RandomDrift) -> Scenario:
    return replace(drifting(data, rng, drift), source={})


def built_in(data: Path, rng: np.random.Generator, drift: RandomDrift) -> Scenario:
    return replace(drifting(data, rng, drift), model=None)


def one_window(data: Path, rng: np.random.Generator, name: str) -> Scenario:
    """300 images, at a corruption's full strength at once. Run it with `--files 1`."""
    source, stream, test = cifar(data)

    def changed(images: np.ndarray, _contexts: np.ndarray) -> np.ndarray:
        return drifts.corruption(images, np.ones(len(images)), rng, CORRUPTIONS[name])

    files, tests = [at(take(stream, slice(300)), 0.1, changed)], {"test": at(test, 0.1, changed)}
    return Scenario(source, files, tests, {"domain-width": 0.1}, model=CIFAR_MODEL)


def late_haze(images: np.ndarray, contexts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The haze comes at once, while the context rises evenly, as a clock's does."""
    return drifts.haze(images, contexts >= 0.5, rng)


def flicker(data: Path, _rng: np.random.Generator, model: str | None = None) -> Scenario:
    source, stream, test = cifar(data)
    spread = partial(along, start=0, stop=100, drift=drifts.flicker)
    return Scenario(
        source,
        [spread(stream)],
        {"test": spread(test)},
        {"domain-width": 5},
        model=model,
        reference=partial(spread, source),
    )


def unknown(data: Path, rng: np.random.Generator) -> Scenario:
    """`flicker`, with classes 8 and 9 in the stream alone."""
    whole = flicker(data, rng)
    source, (stream,), test = whole.source, whole.files, whole.tests["test"]
    return Scenario(
        take(source, source["y"] < 8),
        [stream | {"y": np.where(stream["y"] < 8, stream["y"].astype(int), UNSCORED)}],
        {"test": take(test, test["y"] < 8)},
        whole.options,
    )


def crops(data: Path, _rng: np.random.Generator, model: str | None = None) -> Scenario:
    """Road users and signs from day to night. The figure to watch is balanced accuracy at night."""
    rows = recorded(data, "bdd_crops")
    rows["context"] = rows["context"].astype(float)
    test = np.load(data / "bdd_crops.npz")["group"] % 4 == 1
    day, night = rows["context"] < 0.5, rows["context"] >= 0.8
    return Scenario(
        take(rows, ~test & day),
        [take(rows, ~test & ~day)],
        {"night": take(rows, test & night), "before night": take(rows, test & ~night)},
        {"domain-width": 0.1},
        model=model,
        reference=partial(take, rows, ~test & night),
    )


SCENARIOS: dict[str, Builder] = {
    **{
        drift.__name__: partial(drifting, drift=drift)
        for drift in (drifts.noise, drifts.blur, drifts.haze, drifts.jpeg, drifts.tilt)
    },
    "sudden": partial(drifting, drift=drifts.haze, contexts=step),
    "sudden-by-clock": partial(drifting, drift=late_haze),
    "two-classes": partial(
        drifting, drift=drifts.noise, contexts=partial(ramp, stop=0.5), classes=2
    ),
    **{
        f"no-source-{drift.__name__}": partial(without_source, drift=drift)
        for drift in (drifts.noise, drifts.blur, drifts.haze)
    },
    "built-in-haze": partial(built_in, drift=drifts.haze),
    **{
        f"corruptions-{title}": partial(drifting, drift=partial(drifts.corruption, name=name))
        for title, name in (CORRUPTIONS | SEALED_CORRUPTIONS).items()
    },
    **{f"one-window-{name}": partial(one_window, name=name) for name in ("pixelate", "elastic")},
    "crops": crops,
    "crops-resnet": partial(crops, model=CROPS_MODEL),
    "flicker": flicker,
    "flicker-resnet": partial(flicker, model=CIFAR_MODEL),
    "unknown": unknown,
}
