"""The cue head (Schutera 2023, section 3.3.3): which domain does an input come from?

It has a fixed number of outputs and a fixed replay budget, so neither routing nor training
costs more as domains are added.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.input_cache import InputCache
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.networks.parts import CUE_SLOTS
from cueline.daemon.learn.tasks.classification import Classification
from cueline.daemon.learn.training.domain_model import DomainModel
from cueline.daemon.learn.training.loop import Trainer, batch_size, infer
from cueline.daemon.stream.axis import Axis
from cueline.store.manifest import Cue, Manifest, Spec
from cueline.store.store import Store

_REPLAY_WINDOWS = 12
_IMAGE_RATE, _VECTOR_RATE = 3e-3, 2e-2
_MIN_STEPS, _NEWCOMER_STEPS = 30, 100


class CueHead:
    def __init__(
        self, domain_model: DomainModel, spec: Spec, store: Store, inputs: InputCache, window: int
    ) -> None:
        self._inputs = inputs
        self._budget = _REPLAY_WINDOWS * window
        self._saved = lru_cache(2 * CUE_SLOTS)(self._load_saved)
        self._network = domain_model.networks.cue
        self._trunk = domain_model.trunk
        self._store = store
        self._blobs = store.blobs
        self._rate = _IMAGE_RATE if spec.is_image else _VECTOR_RATE
        self._model = domain_model.trunk.then(self._network)
        self._trainer = Trainer(self._model, Classification(CUE_SLOTS), batch_size(spec))

    def likeliest(self, manifest: Manifest, x: np.ndarray) -> float:
        """The domain that the inputs, taken together, most look like."""
        self._network.set_weights(self._blobs.get_weights(manifest.cue.weights))
        slots = manifest.cue.slots
        return slots[infer(self._model, self._trunk(x)).mean(0)[: len(slots)].argmax()]

    def refit(
        self,
        manifest: Manifest,
        newcomers: Iterable[float],
        passes: float,
        rng: np.random.Generator,
        unsaved: Mapping[float, ReplayBuffer] | None = None,
    ) -> Cue:
        """Train on every slot's domain, after giving each newcomer a slot.

        It shares nothing with a domain's model, so it may run beside the training of one.
        `unsaved` memories count in place of the manifest's.
        """
        weights = self._blobs.get_weights(manifest.cue.weights)
        slots = list(manifest.cue.slots)
        for domain in newcomers:
            if domain not in slots and not manifest.domains[domain].borrowed:
                _seat(domain, slots, weights, Axis.of(manifest.spec))
        if len(slots) == 1:
            return manifest.cue
        own = {domain: _own(memory, domain) for domain, memory in (unsaved or {}).items()}
        each, drawn = self._budget // len(slots) + 8, []
        for slot, domain in enumerate(slots):
            ids = (
                own[domain]
                if domain in own
                else self._saved(manifest.domains[domain].memory, domain)
            )
            x = self._trunk(self._inputs[ids[:each]])
            drawn.append(Examples.of(x, np.full(len(x), slot)))
        least = _MIN_STEPS if tuple(slots) == manifest.cue.slots else _NEWCOMER_STEPS
        self._network.set_weights(weights)
        if len(examples := Examples.join(*drawn)):
            steps = self._trainer.steps(passes, least)
            # Noise would hide the faint signs that tell neighbouring domains apart.
            self._trainer.fit(examples, steps, self._rate, rng, noisy=False)
        return Cue(self._blobs.put_weights(self._network.get_weights()), tuple(slots))

    def _load_saved(self, key: str, domain: float) -> np.ndarray:
        return _own(ReplayBuffer.load(self._store, key), domain)


def _own(memory: ReplayBuffer, domain: float) -> np.ndarray:
    """In an order that stays the same, so that the input cache keeps hitting."""
    return np.random.default_rng(0).permutation(memory.id[memory.domain == domain])


def _seat(domain: float, slots: list[float], weights: list[np.ndarray], axis: Axis) -> None:
    """Give `domain` an output, which starts as a copy of its nearest neighbour's."""
    neighbour = np.abs(axis.offset(slots, domain)).argmin()
    if len(slots) < CUE_SLOTS:
        seat = len(slots)
        slots.append(domain)
    else:
        seat = most_crowded(slots, domain, axis)
        slots[seat] = domain
    for output in weights[-2:]:
        output[..., seat] = output[..., neighbour]


def most_crowded(slots: list[float], newcomer: float, axis: Axis) -> int:
    """The slot whose loss leaves the smallest hole, so that the rest stay evenly spread."""
    everyone = np.array([*slots, newcomer])
    ways = axis.offset(everyone[None, :], everyone[:-1, None])
    ahead, behind = (np.where(side > 0, side, np.inf).min(1) for side in (ways, -ways))
    return int((ahead + behind).argmin())
