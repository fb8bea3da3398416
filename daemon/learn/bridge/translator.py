"""Unpaired image-to-image translation with a shared latent space (Schutera 2023, section 3.2.2)."""

import math
from collections.abc import Callable
from functools import cached_property

import keras
import numpy as np
from keras import KerasTensor, ops

from cueline.daemon.learn.augment.histogram_match import ToneCurves
from cueline.daemon.learn.augment.pixels import ChannelMoments, to_pixels
from cueline.daemon.learn.bridge.unit_networks import Autoencoders, blur, discriminator, tone_map
from cueline.daemon.learn.networks.parts import chain
from cueline.daemon.learn.training.loop import Stepper, infer, rates
from cueline.daemon.measure.similarity import evenly

_LEARNING_RATE = 1e-3
_RECONSTRUCTION_WEIGHT = 3
"""The weight of the reconstruction and cycle losses. The adversarial loss has weight 1."""
_LOW_FREQUENCY_WEIGHT = 0.1
"""Low-frequency errors count less in those losses, since one scene can be lit in many ways."""
_BATCH_PIXELS = 12_500
_CHUNK = 256


class Translator:
    """Pairs of networks and of statistics are ordered near (0), far (1)."""

    def __init__(self, near: np.ndarray, far: np.ndarray) -> None:
        self._near, self._far, self._shape = near, far, near.shape[1:]
        near, far = (side[evenly(len(side), _CHUNK)] for side in (near, far))
        self._curves = ToneCurves.between(near, far)
        sides = near.astype(np.float32), self._match_histogram(far)
        self.moments = [ChannelMoments.of(x, ops.convert_to_numpy(blur(x))) for x in sides]
        self._networks = Autoencoders(self._shape, *self.moments)
        self._near_to_far = chain(self._networks.encoders[0], self._networks.generators[1])

    def train(self, steps: int, rng: np.random.Generator, advance: Callable[[], None]) -> None:
        batch = int(np.clip(_BATCH_PIXELS // math.prod(self._shape[:2]), 2, 32))
        objective = _UnitLoss(self._networks, self.moments, self._shape)
        stepper = Stepper(objective, lambda _, loss: loss, beta_1=0.5)
        for rate in rates(steps, _LEARNING_RATE):
            near, far = (x[rng.integers(len(x), size=batch)] for x in (self._near, self._far))
            stepper.step(np.stack([near, self._match_histogram(far)], 1), np.zeros(batch), rate)
            advance()

    @cached_property
    def to_near(self) -> keras.Model:
        image = keras.Input(self._shape)
        latent = self._networks.encoders[1](_clip(tone_map(image, self._curves)))
        return keras.Model(image, _clip(self._networks.generators[0](latent)))

    def to_far(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each result also gets a real far image's cycle residual: its background and noise."""
        far = self._far[evenly(len(self._far), min(len(images), 4 * _CHUNK))]
        residuals = far - self._generate_far(infer(self.to_near, far))
        results = []
        for chunk in np.array_split(images, len(images) // _CHUNK + 1):
            residual = residuals[rng.integers(len(residuals), size=len(chunk))]
            results.append(to_pixels(self._generate_far(chunk) + residual))
        return np.concatenate(results)

    def _generate_far(self, near: np.ndarray) -> np.ndarray:
        return self._curves.invert(infer(self._near_to_far, near))

    def _match_histogram(self, far: np.ndarray) -> np.ndarray:
        return self._curves.apply(far).clip(0, 255)


class _UnitLoss(keras.Model):
    """Outputs the sum of all losses, so that one step trains autoencoders and discriminators."""

    def __init__(
        self, networks: Autoencoders, moments: list[ChannelMoments], shape: tuple[int, ...]
    ) -> None:
        super().__init__(name="unit_loss")
        self.encoders, self.generators = networks.encoders, networks.generators
        self.discriminators = [discriminator(shape, side) for side in moments]
        self._error_scales = [side.high_std for side in moments]
        self.built = True

    def call(self, pairs: KerasTensor) -> KerasTensor:
        near, far = pairs[:, 0], pairs[:, 1]
        loss, residual = self._cycle(1, far, near, 0)
        return loss + self._cycle(0, near, far, ops.stop_gradient(residual))[0]

    def _cycle(
        self, side: int, own: KerasTensor, other: KerasTensor, residual: KerasTensor
    ) -> tuple[KerasTensor, KerasTensor]:
        """Translate `own`, add `residual` and translate back. Returns the loss and cycle error."""
        latent = self.encoders[side](own)
        unclipped = self.generators[1 - side](latent)
        fake = _clip(_clip(unclipped) + residual)
        # Clipped pixels have no gradient, so only this penalty brings them back into range.
        out_of_range = ops.mean(ops.relu(ops.abs(unclipped / 255 - 0.5) - 0.6) ** 2)
        latents = ops.concatenate([latent, self.encoders[1 - side](fake)])
        errors = ops.concatenate([own, own]) - _clip(self.generators[side](latents))
        low = blur(scaled := errors / self._error_scales[side])
        l1 = ops.mean(ops.abs(scaled - low)) + _LOW_FREQUENCY_WEIGHT * ops.mean(ops.abs(low))
        adversarial = _adversarial_loss(self.discriminators[1 - side], other, fake)
        return _RECONSTRUCTION_WEIGHT * l1 + out_of_range + adversarial, ops.split(errors, 2)[1]


def _adversarial_loss(critic: keras.Model, real: KerasTensor, fake: KerasTensor) -> KerasTensor:
    """The least-squares GAN loss (Mao et al. 2017). Each player's term trains only that player."""
    on_real, on_fake = ops.split(critic(ops.concatenate([real, ops.stop_gradient(fake)])), 2)
    with keras.StatelessScope([(w, ops.stop_gradient(w.value)) for w in critic.weights]):
        generator_loss = ops.mean((critic(fake) - 1) ** 2)
    return generator_loss + ops.mean((on_real - 1) ** 2 + on_fake**2)


def _clip(x: KerasTensor) -> KerasTensor:
    return ops.clip(x, 0, 255)
