"""A store's networks and caches. They are built once, and take one domain's weights at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.input_cache import InputCache
from cueline.daemon.learn.data.labelled_set import LabelledSet
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.networks.front_stage import FrontStages
from cueline.daemon.learn.networks.learning_form import for_learning
from cueline.daemon.learn.networks.parts import Networks
from cueline.daemon.learn.training.cue_head import CueHead
from cueline.daemon.learn.training.domain_model import DomainModel
from cueline.daemon.learn.training.lr_search import search_lr_scale
from cueline.daemon.learn.training.output_cache import OutputCache
from cueline.daemon.rehearse.judge import suited
from cueline.daemon.settings import Settings
from cueline.daemon.stream.plan import window_size
from cueline.store.manifest import Cue, Domain, Manifest
from cueline.store.store import Store

_SOURCE_WINDOWS = 10
_RESTYLING_WINDOW = 300
_CUE_REFIT_PASSES = 60
"""For each sample of a window."""


class Workspace:
    def __init__(self, store: Store, manifest: Manifest, settings: Settings) -> None:
        spec = manifest.spec
        self._store = store
        self._blobs, self._base = store.blobs, manifest.base
        self._kept: tuple[Domain, ReplayBuffer] | None = None
        self.settings, self.bridging = settings.learn, settings.bridge
        self.window = window_size(spec, settings.learn.window)
        # Restyling replays the source instead, and each replayed sample costs a forward pass.
        restyles = suited(settings.learn.method, manifest.rehearsal) == ("restyle",)
        self._replay_window = min(self.window, _RESTYLING_WINDOW) if restyles else self.window
        self.domain_model = DomainModel(for_learning(Networks.load(store.blobs, manifest)), spec)
        self.inputs = InputCache(store.ledger, spec)
        self.fronts = FrontStages(store.blobs)
        self.outputs = OutputCache(self.domain_model, self.inputs, self.fronts)
        self.labelled = LabelledSet(store, _SOURCE_WINDOWS * self.window)
        self.cue = CueHead(self.domain_model, spec, store, self.inputs, self.window)

    def load(self, domain: Domain) -> ReplayBuffer:
        """Load the domain's weights into `domain_model`, and return its replay buffer."""
        kept, self._kept = self._kept, None  # The caller may go on to train the weights.
        if kept and (kept[0].model, kept[0].memory) == (domain.model, domain.memory):
            return kept[1]
        self.domain_model.networks.load_model(self._blobs.get_weights(domain.model))
        return self.trimmed(ReplayBuffer.load(self._store, domain.memory))

    @contextmanager
    def trying(self, model: str | None = None) -> Iterator[None]:
        """Load other weights or change the loaded ones, and put these back afterwards."""
        networks = self.domain_model.networks
        weights = networks.model_weights()
        if model:
            networks.load_model(self._blobs.get_weights(model))
        yield
        networks.load_model(weights)

    def save(self, place: Domain, buffer: ReplayBuffer, state: dict[str, str]) -> Domain:
        """Store the loaded weights and the replay buffer, and return `place` with their keys."""
        model = self._blobs.put_weights(self.domain_model.networks.model_weights(), self._base)
        kept = self.trimmed(buffer)
        domain = replace(
            place, model=model, memory=kept.save(self._blobs), state=state, borrowed=False
        )
        self.keep(domain, kept)
        return domain

    def keep(self, domain: Domain, buffer: ReplayBuffer) -> None:
        """Note that the loaded weights are the domain's, so that loading it next reads nothing."""
        self._kept = domain, buffer

    def labelled_samples(self, domain: Domain) -> Examples:
        """The domain's labelled samples. Only taught ones pass through its front stage."""
        examples = self.labelled.load(domain.labelled)[1]
        return replace(
            examples, x=self.fronts(domain.front if domain.labelled else None, examples.x)
        )

    def trimmed(self, buffer: ReplayBuffer) -> ReplayBuffer:
        return buffer.trimmed(self._replay_window, self.domain_model.task.strata)

    def search_lr_scale(self, outputs: ModelOutputs, rng: np.random.Generator) -> float:
        return search_lr_scale(self.domain_model, outputs, self.settings.coss.learning_rate, rng)

    def refit_cue(self, manifest: Manifest, rng: np.random.Generator) -> Cue:
        """Bring an older cue head up to date with all of the manifest's domains."""
        return self.cue.refit(manifest, manifest.domains, _CUE_REFIT_PASSES * self.window, rng)
