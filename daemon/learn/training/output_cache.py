"""A cache of the last forward pass, since the next increment needs mostly the same outputs."""

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.data.input_cache import InputCache
from cueline.daemon.learn.networks.front_stage import FrontStages
from cueline.daemon.learn.training.domain_model import DomainModel
from cueline.store.manifest import Domain, ModelKey


class OutputCache:
    def __init__(self, domain_model: DomainModel, inputs: InputCache, fronts: FrontStages) -> None:
        self._fronts = fronts
        self._domain_model = domain_model
        self._inputs = inputs
        self._last: tuple[ModelKey, np.ndarray, ModelOutputs] | None = None

    def __call__(self, domain: Domain, *groups: np.ndarray) -> list[ModelOutputs]:
        """The outputs for each group of sample ids. The domain's model must be loaded."""
        wanted, parts = np.unique(np.concatenate(groups)), []
        if self._last and self._last[0] == domain.model_key:
            kept = np.isin(self._last[1], wanted)
            parts.append((self._last[1][kept], self._last[2][kept]))
            wanted = np.setdiff1d(wanted, self._last[1], assume_unique=True)
        x = self._fronts(domain.front, self._inputs[wanted])
        parts.append((wanted, self._domain_model.observe(x)))
        ids = np.concatenate([part[0] for part in parts])
        outputs = ModelOutputs.join(*(part[1] for part in parts))
        self.keep(domain, ids, outputs)
        order = np.argsort(ids)
        return [outputs[order[np.searchsorted(ids, group, sorter=order)]] for group in groups]

    def keep(self, domain: Domain, ids: np.ndarray, outputs: ModelOutputs) -> None:
        self._last = domain.model_key, ids, outputs
