"""Scenarios on MNIST, whose drift is made here."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from forms import Arrays
from PIL import Image
from scipy.ndimage import gaussian_filter

from cueline.daemon.ops.setup.demo_data import turn
from scenarios import base
from scenarios.base import UNSCORED, Builder, Drift, Scenario, join, take, train_and_test, unchanged

SKEW = np.array([8, 8, 1, 1, 1, 1, 1, 1, 0.2, 0.2])


def at(digits: Arrays, context: np.ndarray | float, drift: Drift = turn) -> Arrays:
    return base.at(digits, context, drift)


def along(digits: Arrays, start: float, stop: float, drift: Drift = turn) -> Arrays:
    return base.along(digits, start, stop, drift)


def squashed(images: np.ndarray, heights: np.ndarray) -> np.ndarray:
    padded = np.pad(images, ((0, 0), (42, 42), (0, 0)))
    boxes = [(0, 56 - 14 / height, 28, 56 + 14 / height) for height in heights]
    return np.stack(
        [
            Image.fromarray(image).resize((28, 28), Image.Resampling.BILINEAR, box)
            for image, box in zip(padded, boxes, strict=True)
        ]
    )


def split(data: Path, rng: np.random.Generator, n: int = 10_000) -> tuple[Arrays, Arrays, Arrays]:
    """The first `n` training images, the others shuffled, and the test images."""
    train, test = train_and_test(data, "mnist")
    rest = n + rng.permutation(len(train["x"]) - n)
    return take(train, slice(n)), take(train, rest), test


def quarter_turn_tests(test: Arrays) -> dict[str, Arrays]:
    return {"90°": at(test, 90), "cue 0-90°": join([at(test, a) for a in range(0, 91, 10)])}


def rotate(data: Path, rng: np.random.Generator) -> Scenario:
    source, rest, test = split(data, rng)
    return Scenario(source, [along(rest, 0, 90)], quarter_turn_tests(test))


def kumar(data: Path, rng: np.random.Generator) -> Scenario:
    source, rest, test = split(data, rng, 5_000)
    return Scenario(
        at(source, rng.uniform(0, 5, 5_000)),
        [along(take(rest, slice(42_000)), 5, 60)],
        {"55-60°": at(test, rng.uniform(55, 60, 10_000))},
    )


def thesis(data: Path, rng: np.random.Generator) -> Scenario:
    train, test = train_and_test(data, "mnist")
    files = [along(take(train, rng.permutation(60_000)), start, start + 45) for start in (0, 45)]
    return Scenario(train, files, quarter_turn_tests(test))


def revolutions(data: Path, rng: np.random.Generator) -> Scenario:
    source, rest, test = split(data, rng)
    turns = [
        along(take(rest, rng.integers(50_000, size=200_000)), 360 * lap, 360 * (lap + 1))
        for lap in range(3)
    ]
    tests = {"every 45°": join([at(test, angle) for angle in range(0, 360, 45)])}
    return Scenario(source, turns, tests, {"period": 360, "domain-width": 10}, True)


def squash(data: Path, rng: np.random.Generator) -> Scenario:
    source, rest, test = split(data, rng, 30_000)
    return Scenario(
        at(source, 1.0, unchanged),
        [along(rest, 1.0, 0.3, squashed)],
        {"0.5": at(test, 0.5, squashed), "0.3": at(test, 0.3, squashed)},
        {"domain-width": 0.1},
    )


def in_steps(data: Path, rng: np.random.Generator, steps: int) -> Scenario:
    """`squash` with its stream at so many heights. One step is plain ADA."""
    source, rest, test = split(data, rng, 30_000)
    heights = np.repeat(np.linspace(1.0, 0.3, steps + 1)[1:], 30_000 // steps + 1)[:30_000]
    stream, tests = at(rest, heights, squashed), {"0.3": at(test, 0.3, squashed)}
    return Scenario(at(source, 1.0, unchanged), [stream], tests, {"domain-width": 0.1})


def union(data: Path, rng: np.random.Generator) -> Scenario:
    """`squash` with its stream shuffled into one domain: ADA-Union."""
    gradual = squash(data, rng)
    mixed = take(gradual.files[0], rng.permutation(30_000)) | {"context": np.full(30_000, 0.3)}
    return replace(gradual, files=[mixed], tests={"0.3": gradual.tests["0.3"]})


def still(data: Path, rng: np.random.Generator) -> Scenario:
    source, rest, test = split(data, rng)
    return Scenario(source, [along(rest, 0, 90, unchanged)], {"end": at(test, 90, unchanged)})


def skewed(digits: Arrays, n: int, rng: np.random.Generator) -> Arrays:
    """`n` draws with the skewed class weights; a digit repeats only when its class runs out."""
    counts = np.round(n * SKEW / SKEW.sum()).astype(int)
    rows = [np.resize(np.flatnonzero(digits["y"] == c), count) for c, count in enumerate(counts)]
    return take(digits, rng.permutation(np.concatenate(rows)))


def skew(data: Path, rng: np.random.Generator, drift: Drift = turn) -> Scenario:
    source, rest, test = split(data, rng)
    tests = {"skewed": at(skewed(test, 2_600, rng), 27, drift), "balanced": at(test, 27, drift)}
    return Scenario(source, [along(skewed(rest, 15_000, rng), 0, 27, drift)], tests)


def bursts(data: Path, rng: np.random.Generator) -> Scenario:
    source, rest, test = split(data, rng)
    classes = [np.flatnonzero(rest["y"] == c) for c in range(10)]
    runs = [rows[i : i + 200] for rows in classes for i in range(0, len(rows), 200)]
    order = np.concatenate([runs[i] for i in rng.permutation(len(runs))])
    return Scenario(source, [along(take(rest, order), 0, 90)], {"90°": at(test, 90)})


def garbage(data: Path, rng: np.random.Generator) -> Scenario:
    clean = rotate(data, rng)
    frames = {
        "x": rng.integers(256, size=(2_000, 28, 28), dtype=np.uint8),
        "y": np.full(2_000, UNSCORED),
    }
    noise, blank = at(frames, 30, unchanged), at(frames, 60, lambda x, _: np.zeros_like(x))
    stream = join([clean.files[0], noise, blank])
    return replace(clean, files=[take(stream, np.argsort(stream["context"], kind="stable"))])


def jump(data: Path, rng: np.random.Generator) -> Scenario:
    def sudden(images: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        return turn(images, np.where(contexts < 22, 0, 90))

    return _jumping(data, rng, sudden)


def _jumping(data: Path, rng: np.random.Generator, sudden: Drift) -> Scenario:
    source, rest, test = split(data, rng)
    tests = {"before": at(test, 20, sudden), "after": at(test, 45, sudden)}
    return Scenario(source, [along(take(rest, slice(25_000)), 0, 45, sudden)], tests)


def glare(images: np.ndarray, rng: np.random.Generator, ink: float = 0.25) -> np.ndarray:
    """Digits at a quarter of their contrast, on a bright ground that differs in each image."""
    ground = gaussian_filter(rng.standard_normal(images.shape), (0, 5, 5))
    ground = rng.uniform(130, 170, (len(images), 1, 1)) + 20 * ground / ground.std()
    return (ground + ink * images + rng.normal(0, 3, images.shape)).clip(0, 255).astype(np.uint8)


def lights(data: Path, rng: np.random.Generator, ink: float = 0.25) -> Scenario:
    def sudden(images: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        return np.where(contexts[:, None, None] < 22, images, glare(images, rng, ink))

    return _jumping(data, rng, sudden)


def lights_then_turn(data: Path, rng: np.random.Generator) -> Scenario:
    """`rotate` to 60°, with the lights coming on at 22°, so that COSS is needed on both sides."""

    def drift(images: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        turned = turn(images, contexts)
        return np.where(contexts[:, None, None] < 22, turned, glare(turned, rng))

    source, rest, test = split(data, rng)
    stream, tests = along(take(rest, slice(33_000)), 0, 60, drift), {"60°": at(test, 60, drift)}
    return Scenario(source, [stream], tests)


def shuffled(data: Path, rng: np.random.Generator) -> Scenario:
    ordered = rotate(data, rng)
    parts = np.array_split(np.arange(50_000), 18)
    return replace(ordered, files=[take(ordered.files[0], parts[i]) for i in rng.permutation(18)])


def nightfall(images: np.ndarray, hours: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dim to a quarter and blur to 1.5 px over three hours of dusk, and back at dawn."""
    day, hour = np.divmod(hours, 24)
    dusk, dawn = 17 + day / 4, 8 - day / 4
    dark = np.clip(np.where(hour > 12, hour - dusk, dawn - hour) / 3, 0, 1)
    frames = [
        gaussian_filter(image.astype(np.float32), 1.5 * d) * (1 - 0.75 * d)
        for image, d in zip(images, dark, strict=True)
    ]
    return np.clip(np.stack(frames) + rng.normal(0, 2, images.shape), 0, 255).astype(np.uint8)


def week(data: Path, rng: np.random.Generator) -> Scenario:
    source, rest, test = split(data, rng)
    drift = partial(nightfall, rng=rng)
    hours = np.arange(56_000) * 24 / 8_000
    lonely = (hours[::10] % 24 >= 1) & (hours[::10] % 24 < 4)
    rows = np.arange(5_600)
    rows[lonely] = 5_600 + np.flatnonzero(rest["y"][5_600:] == 0)[: lonely.sum()]
    stream = at(take(rest, np.repeat(rows, 10)), hours, drift)
    return Scenario(
        at(source, 12, unchanged),
        [take(stream, slice(day * 8_000, (day + 1) * 8_000)) for day in range(7)],
        {f"{h:02}h": at(take(test, slice(5_000)), 6 * 24 + h, drift) for h in range(24)},
        {"period": 24, "domain-width": 1},
    )


def remount(data: Path, rng: np.random.Generator) -> Scenario:
    """The camera is put back upright, and the context does not show it."""
    source, rest, test = split(data, rng, 3_000)
    upright = at(test, 61, unchanged)
    tests = {"upright": upright, "cue upright": upright, "turned": at(test, 60)}
    return Scenario(source, [along(take(rest, slice(12_000)), 0, 60)], tests)


def stragglers(data: Path, rng: np.random.Generator) -> Scenario:
    def most_turn(images: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        return turn(images, np.where(rng.permutation(len(images)) % 10 == 0, 0, contexts))

    source, rest, test = split(data, rng, 3_000)
    tests = {"upright": at(test, 60, unchanged), "turned": at(test, 60)}
    return Scenario(source, [along(take(rest, slice(14_000)), 0, 60, most_turn)], tests)


SCENARIOS: dict[str, Builder] = {
    "rotate": rotate,
    "kumar": kumar,
    "thesis": thesis,
    "revolutions": revolutions,
    "squash": squash,
    **{f"squash-in-{steps}": partial(in_steps, steps=steps) for steps in (1, 2, 4, 7)},
    "squash-union": union,
    "still": still,
    "skew-still": partial(skew, drift=unchanged),
    "skew": skew,
    "bursts": bursts,
    "garbage": garbage,
    "jump": jump,
    "lights": lights,
    "lights-then-turn": lights_then_turn,
    "lights-dark-ink": partial(lights, ink=-0.25),
    "shuffled": shuffled,
    "week": week,
    "remount": remount,
    "stragglers": stragglers,
}
