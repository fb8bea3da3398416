"""IADA with source domain modelling (SDM): a generator of embeddings stands in for the source.

The paper trains a GAN. A Gaussian for each class has a closed form, and cannot collapse.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from cueline.daemon.learn.methods.base import AdaptInput, State
from cueline.daemon.learn.methods.iada import Draw, Iada
from cueline.daemon.learn.training.domain_model import DomainModel
from cueline.store.blobs import Blobs
from cueline.store.manifest import Spec

_AXES = 48
_MODELLED_WINDOWS = 10


class IadaSdm(Iada):
    """Its state is the `discriminator`'s weights and the `generator`."""

    keeps_source = False

    @classmethod
    def claims(cls, spec: Spec) -> bool:
        """A patch may show any part of a box, which one Gaussian for each class cannot model."""
        return spec.task_type.label_format != "boxes"

    @classmethod
    def initial_state(
        cls,
        model: DomainModel,
        source: np.ndarray,
        window: int,
        blobs: Blobs,
        rng: np.random.Generator,
    ) -> State:
        outputs = model.observe(source[rng.permutation(len(source))[: _MODELLED_WINDOWS * window]])
        generator = Gaussians.fit(*outputs.embeddings, outputs.probabilities.shape[-1])
        return {"generator": blobs.put_arrays(vars(generator))}

    @classmethod
    def load_generator(cls, state: State, blobs: Blobs) -> Gaussians | None:
        return Gaussians(**blobs.get_arrays(state["generator"])) if "generator" in state else None

    def target(self, given: AdaptInput, state: State) -> Draw:
        """After another method, the generator is fitted to what plain IADA would aim for."""
        generator = Gaussians.fit(*self.anchor(given, state), len(self.spec.classes))
        del state["anchor"]
        state["generator"] = self.blobs.put_arrays(vars(generator))
        return partial(generator, rng=given.rng)


@dataclass(frozen=True)
class Gaussians:
    means: np.ndarray
    axes: np.ndarray
    """Each class's principal axes, as long as its standard deviation along them."""
    floor: np.ndarray | float = 0.0
    """No feature is ever lower, as after a ReLU."""

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray, classes: int) -> Self:
        means = np.zeros((classes, features.shape[1]), np.float32)
        axes = np.zeros((classes, _AXES, features.shape[1]), np.float32)
        for label in np.unique(labels):
            members = features[labels == label]
            means[label] = members.mean(0)
            _, lengths, directions = np.linalg.svd(members - means[label], full_matrices=False)
            found = (lengths[:, None] * directions)[:_AXES] / np.sqrt(len(members))
            axes[label, : len(found)] = found
        return cls(means, axes, np.minimum(features.min(0), 0))

    @property
    def classes(self) -> np.ndarray:
        return np.flatnonzero(self.means.any(1))

    def __call__(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        features = self.means[labels]
        for label in np.unique(labels):
            rows = labels == label
            latent = rng.standard_normal((rows.sum(), self.axes.shape[1]), np.float32)
            features[rows] += latent @ self.axes[label]
        return np.maximum(features, self.floor)


METHOD = IadaSdm
