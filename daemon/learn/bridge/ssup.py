"""SSUP, sample supplementation (Schutera 2023, section 3.1).

Labelled images are translated to the far side, and the model trains on them with their labels.
"""

import numpy as np

from cueline.daemon.learn.bridge.base import BridgeInput, BridgeResult
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.workspace import Workspace

_GENERATED_WINDOWS = 10
_REAL_RATIO = 1 / 3
_PSEUDO_LABEL_WEIGHT = 0.5
"""The total weight of the far images in self-training. The other examples together weigh 1."""


def ssup(workspace: Workspace, given: BridgeInput, known: np.ndarray) -> BridgeResult:
    settings, model, rng = workspace.bridging, workspace.domain_model, given.rng
    coss, augment = workspace.settings.coss, workspace.settings.noise
    count = settings.generated or _GENERATED_WINDOWS * workspace.window
    near = given.near[given.near.drawn(count, rng)]
    examples = Examples.of(given.translator.to_far(near.x, rng), near.labels, omits=near.omits)
    default_ratio = _REAL_RATIO if given.needs_both_sides else 0
    if real_ratio := default_ratio if settings.real_ratio is None else settings.real_ratio:
        examples = examples.join(given.near.with_total_weight(real_ratio)).with_total_weight(1)
    learning_rate = given.lr_scale * coss.learning_rate
    model.fit(examples, settings.steps, learning_rate, rng, augment)

    def self_train() -> None:
        far = model.task.pseudo_label(model.observe(given.far), ReplayBuffer.none(), coss)
        if far.weights.any():
            both = examples.join(far.with_total_weight(_PSEUDO_LABEL_WEIGHT))
            model.fit(both, settings.steps // 2 + 1, learning_rate / 2, rng, augment)

    return BridgeResult(None, given.translator.to_far(known, rng), self_train)
