"""What an adaptation method is given, what it returns, and what it declares about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.networks.parts import Networks
from cueline.daemon.learn.simulation import Simulation
from cueline.daemon.learn.training.domain_model import DomainModel
from cueline.daemon.settings import LearnSettings
from cueline.store.blobs import Blobs
from cueline.store.errors import CuelineError
from cueline.store.manifest import Spec

State = dict[str, str]
"""What a method carries from one increment of a domain to the next: blob keys, by name."""


class FeatureGenerator(Protocol):
    """Stands in for a source that the store does not keep."""

    @property
    def classes(self) -> np.ndarray: ...

    def __call__(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An embedding for each label."""
        ...


@dataclass(frozen=True)
class AdaptInput:
    """One increment's samples, with the starting model's outputs for them."""

    in_source: bool
    """Whether the window lies in one of the source's domains."""
    window: ModelOutputs
    replay: ModelOutputs
    buffer: ReplayBuffer
    """The ids and stored labels of the rows of `replay`."""
    source: Callable[[], Examples]
    """Loads the labelled samples: the source, or taught ones. There may be none."""
    state: State
    rng: np.random.Generator
    """The source of all randomness, so that an increment can be repeated."""
    context: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """The context of each row of `window`."""
    domain: float = 0.0
    """The centre of the domain that is adapted."""
    origin: float = 0.0
    """The middle of the contexts that the starting model is known to fit."""
    lr_scale: float = 1.0
    """Multiply learning rates by this. It is under 1 where the usual rates would be too high."""
    gap: float = 0.0
    """The context without samples before the window, in domain widths."""
    generator: FeatureGenerator | None = None
    simulation: Simulation | None = None
    """The window's drift, measured and applied to the labelled images. Only `restyle` gets it."""
    first_model: str | None = None
    """The key of version 1's weights, for `restyle` to stay near. Across a jump there is none."""


@dataclass(frozen=True)
class AdaptResult:
    """What a method leaves besides the new weights, which stay in `Method.model`."""

    strata: np.ndarray | None = None
    """The stratum (in classification, the label) of each row of the replay buffer and then of the
    window. By default the old ones stay, and the window gets the adapted model's predictions."""
    state: State = field(default_factory=dict)


class Method(ABC):
    """One instance serves many increments. `model` holds the starting weights at each call."""

    trains: ClassVar[tuple[str, ...]] = ("encoder", "head")
    """The parts of `Networks` whose weights it changes."""
    keeps_source: ClassVar[bool] = True
    """Whether `init` stores the source's samples."""
    needs_margin: ClassVar[bool] = True
    """Whether drift is held where no gap parts the source's classes."""
    trusts_parent: ClassVar[bool] = True
    """Whether it builds on the starting model's labels. If not, a candidate is checked against the
    `strata` that the method returns, in place of its parent's labels."""

    def __init__(
        self, model: DomainModel, spec: Spec, settings: LearnSettings, blobs: Blobs
    ) -> None:
        self.require_usable(model.networks, spec, settings.method)
        self.model, self.spec, self.settings, self.blobs = model, spec, settings, blobs

    @abstractmethod
    def adapt(self, given: AdaptInput) -> AdaptResult:
        """Train `model` in place."""

    @classmethod
    def claims(cls, spec: Spec) -> bool:
        """Whether it can adapt to this kind of problem at all."""
        return True

    @classmethod
    def require_usable(cls, networks: Networks, spec: Spec, name: str) -> None:
        if not cls.claims(spec):
            raise CuelineError(f"{name} cannot adapt to this kind of input or task. Use auto.")
        if cls.trains and not any(getattr(networks, part).trainable_weights for part in cls.trains):
            parts = " and ".join(cls.trains)
            raise CuelineError(f"{name} trains the {parts}, which a frozen trunk lacks. Use coss.")

    @classmethod
    def initial_state(
        cls,
        model: DomainModel,
        source: np.ndarray,
        window: int,
        blobs: Blobs,
        rng: np.random.Generator,
    ) -> State:
        """The state of version 1, given its model, the source's inputs and a window's size."""
        return {}

    @classmethod
    def load_generator(cls, state: State, blobs: Blobs) -> FeatureGenerator | None:
        """If the method does not keep the source, what it left in `state` to stand in for that."""
        return None
