"""How fast an adopted network may be trained. Rates that suit a small one wreck a deep one."""

import numpy as np

from cueline.daemon.learn.examples import Examples
from cueline.daemon.learn.seen import Seen
from cueline.daemon.learn.student import Student

_PACES = 0.3 ** np.arange(7)
_STEPS = 12
_LEAST_AGREEMENT = 0.97
_SAMPLES = 256


def bearable_pace(student: Student, seen: Seen, rate: float, rng: np.random.Generator) -> float:
    """The largest share of `rate` at which a few steps on its own labels leave those standing."""
    seen = seen[rng.permutation(len(seen))[:_SAMPLES]]
    sureness = seen.probabilities.max(-1)
    sure = sureness >= np.quantile(sureness, 0.2)  # The others would flip at any pace.
    weights = student.networks.model_weights()
    for pace in _PACES:
        student.fit(Examples.of(seen.x, seen.labels), _STEPS, pace * rate, rng, noisy=True)
        agreement = (student.observe(seen.x).labels == seen.labels)[sure].mean()
        student.networks.load_model(weights)
        if agreement >= _LEAST_AGREEMENT:
            break
    return float(pace)
