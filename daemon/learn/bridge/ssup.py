"""SSUP, sample supplementation (Schutera 2023, section 3.1).

Labelled images are translated to the far side, and the model trains on them with their labels.
"""

import numpy as np

from cueline.daemon.learn.bridge.base import Crossed, Gap
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.workspace import Workspace

_WINDOWS = 10
_REAL_IF_BOTH = 1 / 3
_OWN_LABELS = 0.5
"""The weight of the far samples themselves at the end, where that of all others is 1."""


def ssup(workspace: Workspace, gap: Gap, known: np.ndarray) -> Crossed:
    settings, domain_model, rng = workspace.bridging, workspace.domain_model, gap.rng
    count = settings.generated or _WINDOWS * workspace.window
    chosen = gap.near[gap.near.drawn(count, rng)]
    examples = Examples.of(gap.translator.to_far(chosen.x, rng), chosen.labels, omits=chosen.omits)
    real = _REAL_IF_BOTH * gap.has_both if settings.real_ratio is None else settings.real_ratio
    if real:
        examples = examples.join(gap.near.weighing(real)).weighing(1)
    rate, noisy = gap.lr_scale * workspace.settings.coss.learning_rate, workspace.settings.noise
    domain_model.fit(examples, settings.steps, rate, rng, noisy)

    def refine() -> None:
        own = domain_model.task.pseudo_label(
            domain_model.observe(gap.far), ReplayBuffer.none(), workspace.settings.coss
        )
        if own.weights.any():
            both = examples.join(own.weighing(_OWN_LABELS))
            domain_model.fit(both, settings.steps // 2 + 1, rate / 2, rng, noisy)

    return Crossed(None, gap.translator.to_far(known, rng), refine)
