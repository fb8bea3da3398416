"""Learning-rate search for an adopted model: rates that suit a small network ruin a deep one."""

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.training.domain_model import DomainModel

_LR_SCALES = 0.3 ** np.arange(7)
_STEPS = 12
_MIN_AGREEMENT = 0.97
_SAMPLES = 256


def search_lr_scale(
    model: DomainModel, outputs: ModelOutputs, learning_rate: float, rng: np.random.Generator
) -> float:
    """The largest factor on `learning_rate` at which brief self-training keeps the predictions."""
    outputs = outputs[rng.permutation(len(outputs))[:_SAMPLES]]
    confidence = outputs.probabilities.max(-1)
    confident = confidence >= np.quantile(confidence, 0.2)  # The others flip at any rate.
    examples, weights = Examples.of(outputs.x, outputs.labels), model.networks.model_weights()
    for lr_scale in _LR_SCALES:
        model.fit(examples, _STEPS, lr_scale * learning_rate, rng, augment=True)
        agreement = (model.observe(outputs.x).labels == outputs.labels)[confident].mean()
        model.networks.load_model(weights)
        if agreement >= _MIN_AGREEMENT:
            break
    return float(lr_scale)
