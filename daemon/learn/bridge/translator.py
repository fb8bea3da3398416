"""An unpaired image translator with a shared latent space (Schutera 2023, section 3.2.2)."""

import math
from collections.abc import Callable
from functools import cached_property

import keras
import numpy as np
from keras import KerasTensor, ops

from cueline.daemon.learn.bridge.histogram_match import Curves
from cueline.daemon.learn.bridge.unit_networks import Coders, Look, blurred, discriminator
from cueline.daemon.learn.networks.parts import chain
from cueline.daemon.learn.training.loop import Stepper, infer, rates
from cueline.daemon.measure.similarity import evenly

_RATE = 1e-3
_FAITH = 3
"""The weight of reconstruction and cycle, where that of the adversarial loss is 1."""
_LIGHT = 0.1
"""That of the slowly changing light within them. It need not return: a scene has many lights."""
_PIXELS = 12_500
"""In a batch."""
_MEASURED = 256


class Translator:
    def __init__(self, near: np.ndarray, far: np.ndarray) -> None:
        self._near, self._far, self._shape = near, far, near.shape[1:]
        near, far = (side[evenly(len(side), _MEASURED)] for side in (near, far))
        self._curves = Curves.between(near, far)
        self.looks = [Look.of(near), Look.of(self._curved(far))]
        self._coders = Coders(self._shape, *self.looks)

    def train(self, steps: int, rng: np.random.Generator, advance: Callable[[], None]) -> None:
        batch = int(np.clip(_PIXELS // math.prod(self._shape[:2]), 2, 32))
        contest = _Contest(self._coders, self.looks, self._shape)
        stepper = Stepper(contest, lambda _, loss: loss, beta_1=0.5)
        for rate in rates(steps, _RATE):
            near, far = (x[rng.integers(len(x), size=batch)] for x in (self._near, self._far))
            stepper.step(np.stack([near, self._curved(far)], 1), np.zeros(batch), rate)
            advance()

    @cached_property
    def to_near(self) -> keras.Model:
        image = keras.Input(self._shape)
        latent = self._coders.encoders[1](_pixels(self._curves(image)))
        return keras.Model(image, _pixels(self._coders.generators[0](latent)))

    def to_far(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each also gets what a round trip takes from some far image, such as its uneven ground."""
        far = self._far[evenly(len(self._far), min(len(images), 4 * _MEASURED))]
        lost = far - self._crossed(infer(self.to_near, far))
        result = np.empty_like(images)
        for rows in np.array_split(np.arange(len(images)), len(images) // _MEASURED + 1):
            x = self._crossed(images[rows]) + lost[rng.integers(len(lost), size=len(rows))]
            result[rows] = np.rint(x).clip(0, 255)
        return result

    def _crossed(self, near: np.ndarray) -> np.ndarray:
        return self._curves.undone(infer(self._outward, near))

    def _curved(self, far: np.ndarray) -> np.ndarray:
        return self._curves.applied(far).clip(0, 255)

    @cached_property
    def _outward(self) -> keras.Model:
        return chain(self._coders.encoders[0], self._coders.generators[1])


class _Contest(keras.Model):
    """Gives the sum of all losses, so that one step trains the coders and the discriminators."""

    def __init__(self, coders: Coders, looks: list[Look], shape: tuple[int, ...]) -> None:
        super().__init__(name="contest")
        self.encoders, self.generators = coders.encoders, coders.generators
        self.judges = [discriminator(shape, look) for look in looks]
        self._details = [look.detail for look in looks]
        self.built = True

    def call(self, pairs: KerasTensor) -> KerasTensor:
        near, far = pairs[:, 0], pairs[:, 1]
        loss, lost = self._round_trip(1, far, near, 0)
        return loss + self._round_trip(0, near, far, ops.stop_gradient(lost))[0]

    def _round_trip(
        self, side: int, own: KerasTensor, other: KerasTensor, extra: KerasTensor
    ) -> tuple[KerasTensor, KerasTensor]:
        """The losses of going across, gaining `extra` there, and back; and what did not return."""
        latent = self.encoders[side](own)
        unclipped = self.generators[1 - side](latent)
        crossed = _pixels(_pixels(unclipped) + extra)
        # Clipped pixels have no gradient, so nothing else would bring them back.
        beyond = ops.mean(ops.relu(ops.abs(unclipped / 255 - 0.5) - 0.6) ** 2)
        latents = ops.concatenate([latent, self.encoders[1 - side](crossed)])
        errors = ops.concatenate([own, own]) - _pixels(self.generators[side](latents))
        light = blurred(scaled := errors / self._details[side])
        unfaithful = ops.mean(ops.abs(scaled - light)) + _LIGHT * ops.mean(ops.abs(light))
        adversarial = _adversarial(self.judges[1 - side], other, crossed)
        return _FAITH * unfaithful + beyond + adversarial, ops.split(errors, 2)[1]


def _adversarial(judge: keras.Model, real: KerasTensor, fake: KerasTensor) -> KerasTensor:
    """Least squares (Mao et al. 2017). Each player's gradient stops at the other."""
    on_real, on_fake = ops.split(judge(ops.concatenate([real, ops.stop_gradient(fake)])), 2)
    with keras.StatelessScope([(w, ops.stop_gradient(w.value)) for w in judge.weights]):
        unconvincing = ops.mean((judge(fake) - 1) ** 2)
    return unconvincing + ops.mean((on_real - 1) ** 2 + on_fake**2)


def _pixels(x: KerasTensor) -> KerasTensor:
    return ops.clip(x, 0, 255)
