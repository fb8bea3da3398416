"""How fast an adopted network may be trained. Rates that suit a small one wreck a deep one."""

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.training.domain_model import DomainModel

_LR_SCALES = 0.3 ** np.arange(7)
_STEPS = 12
_MIN_AGREEMENT = 0.97
_SAMPLES = 256


def search_lr_scale(
    domain_model: DomainModel, seen: ModelOutputs, rate: float, rng: np.random.Generator
) -> float:
    """The largest share of `rate` at which a few steps on its own labels leave those standing."""
    seen = seen[rng.permutation(len(seen))[:_SAMPLES]]
    confidence = seen.probabilities.max(-1)
    sure = confidence >= np.quantile(confidence, 0.2)  # The others would flip at any pace.
    weights = domain_model.networks.model_weights()
    for lr_scale in _LR_SCALES:
        domain_model.fit(Examples.of(seen.x, seen.labels), _STEPS, lr_scale * rate, rng, noisy=True)
        agreement = (domain_model.observe(seen.x).labels == seen.labels)[sure].mean()
        domain_model.networks.load_model(weights)
        if agreement >= _MIN_AGREEMENT:
            break
    return float(lr_scale)
