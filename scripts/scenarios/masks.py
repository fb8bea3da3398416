"""Scenarios of segmentation."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import forms
import numpy as np
from forms import Arrays

from scenarios.base import Builder, Scenario, recorded, take


def crops(frames: Arrays, each: int, rng: np.random.Generator) -> Arrays:
    """64 × 64 cuts, since each camera has one mask, which a network could learn by position."""
    cut = take(frames, np.repeat(np.arange(len(frames["x"])), each))
    corners = rng.integers(np.subtract(cut["x"].shape[1:3], 63), size=(len(cut["x"]), 2))
    for name in ("x", "y"):
        pairs = zip(cut[name], corners, strict=True)
        cut[name] = np.stack(
            [image[top : top + 64, left : left + 64] for image, (top, left) in pairs]
        )
    return cut


def sky(data: Path, rng: np.random.Generator, labelled_night: bool = False) -> Scenario:
    """Every fourth frame is test. The reference's source has the night's masks too."""
    frames = recorded(data, "skyfinder")
    from_noon = np.abs((frames["context"] + 12) % 24 - 12)
    frames["context"] = (frames["context"] + 12) % 24  # The hour of the day.
    test, day, night = np.arange(len(from_noon)) % 4 == 3, from_noon <= 3, from_noon > 9
    tests = {"day": take(frames, test & day), "night": take(frames, test & night)}
    tests = {name: crops(part, 8, rng) for name, part in tests.items()}
    stream = crops(take(frames, ~test & ~day), 4, rng)
    source = crops(take(frames, ~test & (day | night if labelled_night else day)), 4, rng)
    options = {"task": "segment", "period": 24, "domain-width": 2, "time-zone": "UTC"}
    return Scenario(
        source, [] if labelled_night else [stream], tests, options, form=forms.photographs
    )


def camvid(data: Path, rng: np.random.Generator, dropped: float = 0, fill: int = 11) -> Scenario:
    """Supervised on the training split, with a share of the road masks painted over by `fill`."""
    file, road = np.load(data / "camvid.npz"), 3
    frames = {"x": file["x"], "y": file["y"]}
    source, test = (take(frames, file["split"] == split) for split in ("train", "test"))
    lacking = rng.permutation(len(source["x"])) < dropped * len(source["x"])
    source["y"][lacking[:, None, None] & (source["y"] == road)] = fill
    source["omits"] = np.where(lacking, str(road), "")
    options = {"task": "segment", "void": 11, "domain-width": 1}
    return Scenario(source, [], {"test": test}, options, watched=road)


def dusk(data: Path, _rng: np.random.Generator, labelled_dusk: bool = False) -> Scenario:
    """The day drives' test split scores the day. The reference's source has dusk masks too."""
    file = np.load(data / "camvid.npz")
    dark, test = file["group"] == "0001TP", file["split"] == "test"
    frames = {"x": file["x"], "y": file["y"], "context": dark.astype(float)}
    return Scenario(
        take(frames, ~test & (~dark | labelled_dusk)),
        [] if labelled_dusk else [take(frames, dark & ~test)],
        {"day": take(frames, test & ~dark), "dusk": take(frames, test & dark)},
        {"task": "segment", "void": 11, "domain-width": 1},
    )


def dusk_matched(data: Path, rng: np.random.Generator) -> Scenario:
    """The plain baseline: version 1, on test frames whose histogram is matched to the source's."""
    plain = dusk(data, rng)
    levels, frames = np.linspace(0, 1, 256), plain.tests["dusk"]["x"].copy()
    for channel in range(3):
        old, new = (np.quantile(x["x"][..., channel], levels) for x in (*plain.files, plain.source))
        frames[..., channel] = np.interp(frames[..., channel], old + levels / 100, new).round()
    tests = {"dusk": plain.tests["dusk"] | {"x": frames}}
    return replace(plain, files=[], tests=tests)


SCENARIOS: dict[str, Builder] = {
    "sky": sky,
    "sky-labelled": partial(sky, labelled_night=True),
    "dusk": dusk,
    "dusk-matched": dusk_matched,
    "dusk-labelled": partial(dusk, labelled_dusk=True),
    "camvid": camvid,
    "camvid-void": partial(camvid, dropped=0.4),
    "camvid-background": partial(camvid, dropped=0.4, fill=0),
}
