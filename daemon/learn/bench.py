"""The workbench of a store: networks that are built once, and loaded with any domain's weights."""

from dataclasses import replace

import numpy as np

from cueline.daemon.learn.cache import InputCache
from cueline.daemon.learn.cue import CueHead
from cueline.daemon.learn.examples import Examples
from cueline.daemon.learn.fronts import Fronts
from cueline.daemon.learn.labelled import Labelled
from cueline.daemon.learn.memory import Memory
from cueline.daemon.learn.networks import Networks
from cueline.daemon.learn.pace import bearable_pace
from cueline.daemon.learn.seen import Seen
from cueline.daemon.learn.sight import Sight
from cueline.daemon.learn.student import Student
from cueline.daemon.settings import Settings
from cueline.daemon.stream.plan import window_size
from cueline.store.manifest import Cue, Domain, Manifest
from cueline.store.store import Store

_SOURCE_WINDOWS = 10
_CUE_REFIT_PASSES = 60
"""For each sample of a window."""


class Bench:
    def __init__(self, store: Store, manifest: Manifest, settings: Settings) -> None:
        spec = manifest.spec
        self._store = store
        self._blobs = store.blobs
        self._kept: tuple[Domain, Memory] | None = None
        self.settings, self.bridging = settings.learn, settings.bridge
        self.window = window_size(spec, settings.learn.window)
        self.student = Student(Networks.load(store.blobs, manifest), spec)
        self.inputs = InputCache(store.ledger, spec)
        self.fronts = Fronts(store.blobs)
        self.look = Sight(self.student, self.inputs, self.fronts)
        self.labelled = Labelled(store, _SOURCE_WINDOWS * self.window)
        self.cue = CueHead(self.student, spec, store, self.inputs, self.window)

    def load(self, domain: Domain) -> Memory:
        kept, self._kept = self._kept, None  # Whoever loads may go on to train.
        if kept and (kept[0].model, kept[0].memory) == (domain.model, domain.memory):
            return kept[1]
        self.student.networks.load_model(self._blobs.get_weights(domain.model))
        return Memory.load(self._store, domain.memory)

    def save(self, place: Domain, memory: Memory, state: dict[str, str]) -> Domain:
        """`place`, with the loaded weights as its model."""
        model = self._blobs.put_weights(self.student.networks.model_weights())
        kept = self.trimmed(memory)
        domain = replace(
            place, model=model, memory=kept.save(self._blobs), state=state, borrowed=False
        )
        self.keep(domain, kept)
        return domain

    def keep(self, domain: Domain, memory: Memory) -> None:
        """The loaded weights are the domain's, so the next `load` of it may read nothing."""
        self._kept = domain, memory

    def anchor(self, domain: Domain) -> Examples:
        """Its labelled samples, as its model takes them. No front stage changes the source's."""
        examples = self.labelled.load(domain.labelled)[1]
        return replace(
            examples, x=self.fronts(domain.front if domain.labelled else None, examples.x)
        )

    def trimmed(self, memory: Memory) -> Memory:
        return memory.trimmed(self.window, self.student.task.kinds)

    def bearable_pace(self, seen: Seen, rng: np.random.Generator) -> float:
        return bearable_pace(self.student, seen, self.settings.coss.learning_rate, rng)

    def refit_cue(self, manifest: Manifest, rng: np.random.Generator) -> Cue:
        """Bring an older cue head up to date with all of the manifest's domains."""
        return self.cue.refit(manifest, manifest.domains, _CUE_REFIT_PASSES * self.window, rng)
