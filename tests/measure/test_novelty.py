import numpy as np
import pytest
from support import orbit, scenes

from cueline.daemon.measure.novelty import FALSE_ALARMS, Description, Detector

RNG = np.random.default_rng(0)
SHAPE = (20, 15, 20, 3)
NOISE = RNG.integers(256, size=SHAPE, dtype=np.uint8)
FAINT_NOISE = RNG.normal(140, 10, SHAPE).astype(np.uint8)
BLANK = np.broadcast_to(RNG.integers(256, size=(20, 1, 1, 3), dtype=np.uint8), SHAPE)


def accepted(detector, x):
    return detector.accepts(Description.of(x)).mean()


@pytest.mark.parametrize("count", [60, 500])
@pytest.mark.parametrize("draw", [orbit, scenes])
def test_it_raises_false_alarms_at_the_stated_rate(draw, count):
    new = draw(0, 0, 1000, seed=99)["x"]
    rate = 1 - np.mean([accepted(Detector.fit(draw(0, 0, count, s)["x"]), new) for s in range(8)])
    assert FALSE_ALARMS / 4 < rate < FALSE_ALARMS * 3


def test_it_rejects_images_unlike_the_known_ones():
    known = scenes(0, 0, 300)["x"]
    detector = Detector.fit(known)
    for x in (NOISE, FAINT_NOISE, BLANK, known[:, ::-1]):
        assert accepted(detector, x) == 0


def test_it_rejects_rows_far_outside_the_known_ones():
    known = orbit(0, 0, 200)["x"]
    for far in (known + np.float32([0, 0, 2]), np.full((1, 3), 3e38, np.float32)):
        assert accepted(Detector.fit(known), far) == 0


def test_a_camera_whose_nights_are_black_keeps_them():
    black = np.zeros(SHAPE, np.uint8)
    assert accepted(Detector.fit(black), black) == 1


def test_without_known_inputs_it_rejects_only_noise_and_blank_frames():
    detector = Detector.unfitted(SHAPE[1:])
    shares = [accepted(detector, x) for x in (scenes(0, 8, 50)["x"], NOISE, FAINT_NOISE, BLANK)]
    assert shares == [1, 0, 0, 0]
    assert accepted(Detector.unfitted((3,)), orbit(0, 0, 5)["x"] * 100) == 1
