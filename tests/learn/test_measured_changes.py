"""Styles and warps are recovered from unpaired images."""

import numpy as np
import pytest
from scipy import ndimage

from cueline.daemon.learn.augment.moment_match import MomentMatch
from cueline.daemon.learn.augment.spectrum_match import Style
from cueline.daemon.learn.augment.warp import Warp
from cueline.daemon.ops.setup import demo_data

SOURCE, STREAM, _ = demo_data.bundled(np.random.default_rng(0))
RNG = np.random.default_rng(0)
CHANGES = {
    "haze": lambda x: 0.3 * x + 120,
    "more contrast": lambda x: 1.4 * x - 50,
    "blur": lambda x: ndimage.gaussian_filter(1.0 * x, (0, 1.5, 1.5, 0)),
    "a tint": lambda x: x * [1, 0.9, 0.8] + [0, 30, 60],
}
UNEVEN_CHANGES = {
    "a coarser resolution": lambda x: np.kron(
        x.reshape(-1, 5, 4, 6, 4, 3).mean((2, 4)), np.ones((4, 4, 1))
    ),
    "dark corners": lambda x: x * np.outer(np.hanning(26)[3:-3], np.hanning(30)[3:-3])[..., None],
    "lines": lambda x: x * np.resize([1, 1, 0.7], 20)[:, None, None],
}


def photographs(count, seed):
    """Textures that differ in contrast, as photographs do."""
    rng = np.random.default_rng(seed)
    x = ndimage.gaussian_filter(rng.normal(size=(count, 20, 24, 3)), (0, 1, 1, 1))
    return (128 + x * rng.uniform(20, 150, (count, 1, 1, 1))).astype(np.uint8)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_style_reproduces_the_change(change):
    before = photographs(400, 0)
    style = Style.between(before, change(photographs(400, 1)).round().clip(0, 255))
    error = np.abs(style(before, RNG) - change(before)).mean()
    assert error < np.abs(1.0 * before - change(before)).mean() / 2


@pytest.mark.parametrize("change", UNEVEN_CHANGES.values(), ids=UNEVEN_CHANGES)
def test_matched_moments_reproduce_a_change_that_differs_from_place_to_place(change):
    before = photographs(400, 0)
    match = MomentMatch.between(before, change(photographs(400, 1)).round())
    error = np.abs(match(before) - change(before)).mean()
    assert error < np.abs(1.0 * before - change(before)).mean() / 3


@pytest.mark.parametrize("level", [0, 255])
def test_matched_moments_bear_blank_images(level):
    blank, others = np.full((3, 20, 24, 3), level, np.uint8), photographs(50, 0)
    assert MomentMatch.between(others, blank)(others).mean() == pytest.approx(level, abs=15)
    assert MomentMatch.between(blank, blank)(blank).tolist() == blank.tolist()


def test_noise_is_not_taken_for_sharpness():
    before, after = photographs(400, 0), photographs(400, 1)
    style = Style.between(before, after / 2 + RNG.normal(64, 10, after.shape))
    grey = style(np.full_like(before, 128), RNG)
    assert grey.std() == pytest.approx(10, abs=2)
    assert style.gain[1, 1, 0] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("angle", [-60, 0, 25])
def test_a_warp_finds_the_angle(angle):
    before, after = SOURCE.x[..., None], demo_data.turn(STREAM.x[:300], np.full(300, angle))
    warp = Warp.between(before, after[..., None])
    assert abs(np.degrees(warp.angle)) == pytest.approx(abs(angle), abs=6)
    assert warp.is_visible == bool(angle)
    truth = demo_data.turn(SOURCE.x, np.full(len(SOURCE), angle))[..., None]
    assert np.abs(1.0 * warp(before) - truth).mean() < 8
