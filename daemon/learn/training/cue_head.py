"""The cue head (Schutera 2023, section 3.3.3): a classifier that predicts an input's domain.

It has a fixed number of outputs (slots) and a fixed replay budget, so neither routing nor
training costs more as domains are added.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from cueline.daemon.learn.augment.basic import Augmentation, mixup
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
_MIN_STEPS, _NEW_SLOT_STEPS, _MAX_NEW_STEPS = 30, 100, 400
_VECTOR_BATCH = 128
"""On vectors, a step takes as long with this many samples as with a few."""
_IMAGE_ODDS, _VECTOR_ODDS = 3.0, 50.0
"""The prior odds of a context. Without mixup, the cue head for vectors is overconfident."""
_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.2, 100
_BLOCKS_IN_A_WINDOW = 32
"""Samples are held out in blocks of time, since a camera's frame nearly copies the last."""
_MAX_CONFUSION = 1 / 8
"""Two domains are distinct if the cue head takes under this share of their samples for the other's.
It leaves room for domains of which a fifth really belongs to the other."""


class _DomainClassification(Classification):
    def augment(
        self, x: np.ndarray, targets: np.ndarray, noise: Augmentation, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Mixup curbs the confident errors that would overrule a right context. Shifts and noise
        would hide the faint differences that tell neighbouring domains apart."""
        return mixup(x, targets, rng)


class CueHead:
    def __init__(
        self, domain_model: DomainModel, spec: Spec, store: Store, inputs: InputCache, window: int
    ) -> None:
        self._inputs = inputs
        self._budget = _REPLAY_WINDOWS * window
        self._block = max(1, window // _BLOCKS_IN_A_WINDOW)
        self._saved_ids = lru_cache(2 * CUE_SLOTS)(
            lambda key, domain: _own_ids(ReplayBuffer.load(store, key), domain)
        )
        self._network = domain_model.networks.cue
        self._trunk = domain_model.trunk
        self._blobs = store.blobs
        self._learning_rate = _IMAGE_RATE if spec.is_image else _VECTOR_RATE
        self._mixes = spec.is_image  # A blend of two rows may be a real row of a third domain.
        self._odds = _IMAGE_ODDS if spec.is_image else _VECTOR_ODDS
        self._model = domain_model.trunk.then(self._network)
        batch = batch_size(spec) if spec.is_image else _VECTOR_BATCH
        self._trainer = Trainer(self._model, _DomainClassification(CUE_SLOTS), batch)

    def likeliest(self, manifest: Manifest, x: np.ndarray) -> float:
        """The domain with the highest mean logit over the inputs."""
        self._network.set_weights(self._blobs.get_weights(manifest.cue.weights))
        slots = manifest.cue.slots
        return slots[infer(self._model, self._trunk(x)).mean(0)[: len(slots)].argmax()]

    def refit(
        self,
        manifest: Manifest,
        new_domains: Iterable[float],
        samples: float,
        rng: np.random.Generator,
        unsaved: Mapping[float, ReplayBuffer] | None = None,
    ) -> Cue:
        """Train on every slot's domain, after giving each of `new_domains` a slot.

        No trainable weight is shared with a domain's model, so both may train in parallel.
        The replay buffers in `unsaved` replace those of the manifest.
        """
        weights = self._blobs.get_weights(manifest.cue.weights)
        slots = list(manifest.cue.slots)
        for domain in new_domains:
            if domain not in slots and not manifest.domains[domain].borrowed:
                _assign_slot(domain, slots, weights, Axis.of(manifest.spec))
        if len(slots) == 1:
            return manifest.cue
        new_ids = {domain: _own_ids(buffer, domain) for domain, buffer in (unsaved or {}).items()}
        per_slot, parts, held_out = self._budget // len(slots) + 8, [], []
        for slot, domain in enumerate(slots):
            if (ids := new_ids.get(domain)) is None:
                ids = self._saved_ids(manifest.domains[domain].memory, domain)
            kept_back = _is_held_out(ids // self._block)
            held_out.append(ids[kept_back][: min(per_slot, _MAX_HELD_OUT)])
            x = self._trunk(self._inputs[ids[~kept_back][:per_slot]])
            parts.append(Examples.of(x, np.full(len(x), slot)))
        added = len(set(slots) - set(manifest.cue.slots))
        min_steps = _MIN_STEPS + min(added * _NEW_SLOT_STEPS, _MAX_NEW_STEPS)
        self._network.set_weights(weights)
        if len(examples := Examples.join(*parts)):
            steps = self._trainer.steps(samples, min_steps)
            self._trainer.fit(examples, steps, self._learning_rate, rng, augment=self._mixes)
        logits = infer(self._model, self._trunk(self._inputs[np.concatenate(held_out)]))
        by_slot = np.split(logits[:, : len(slots)], np.cumsum(list(map(len, held_out)))[:-1])
        key = self._blobs.put_weights(self._network.get_weights())
        return Cue(key, tuple(slots), distinct_pairs(by_slot), self._odds)


def distinct_pairs(logits: list[np.ndarray]) -> tuple[tuple[int, ...], ...]:
    """For each slot, those that the cue head tells from it. `logits` has each slot's samples.

    The error rates have Laplace smoothing, so that a few lucky samples prove nothing.
    """
    errors = np.array(
        [
            (len(rows) - (rows < rows[:, [slot]]).sum(0) + 1) / (len(rows) + 2)
            for slot, rows in enumerate(logits)
        ]
    )
    distinct = (errors + errors.T) / 2 < _MAX_CONFUSION
    return tuple(tuple(np.flatnonzero(row).tolist()) for row in distinct)


def _is_held_out(blocks: np.ndarray) -> np.ndarray:
    """By Fibonacci hashing, so that no refit ever trains on a sample that another one holds out."""
    return blocks * (5**0.5 - 1) / 2 % 1 < _HELD_OUT_SHARE


def _own_ids(buffer: ReplayBuffer, domain: float) -> np.ndarray:
    """The domain's own samples, always shuffled the same way so that the input cache hits."""
    return np.random.default_rng(0).permutation(buffer.id[buffer.domain == domain])


def _assign_slot(domain: float, slots: list[float], weights: list[np.ndarray], axis: Axis) -> None:
    """Give `domain` an output, which starts as a copy of its nearest neighbour's."""
    neighbour = np.abs(axis.offset(slots, domain)).argmin()
    slot = len(slots) if len(slots) < CUE_SLOTS else most_crowded(slots, domain, axis)
    slots[slot : slot + 1] = [domain]  # Appends, or replaces the evicted domain.
    for output in weights[-2:]:
        output[..., slot] = output[..., neighbour]


def most_crowded(slots: list[float], new_domain: float, axis: Axis) -> int:
    """The slot to evict: the one whose neighbours on the context axis are closest together."""
    centres = np.array([*slots, new_domain])
    offsets = axis.offset(centres[None, :], centres[:-1, None])
    ahead, behind = (np.where(side > 0, side, np.inf).min(1) for side in (offsets, -offsets))
    return int((ahead + behind).argmin())
