"""SHALFS, the shared latent feature space approach (Schutera 2023, section 3.2).

The far-to-near translator goes in front of the model, which stays as it is.
"""

import keras
import numpy as np
from keras import ops

from cueline.daemon.learn.bridge.base import Crossed, Gap
from cueline.daemon.learn.bridge.unit_networks import side_teller
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.tasks.classification import Classification
from cueline.daemon.learn.training.loop import Trainer
from cueline.daemon.learn.workspace import Workspace

_STEPS, _BATCH, _RATE = 300, 32, 1e-2


def shalfs(workspace: Workspace, gap: Gap, known: np.ndarray) -> Crossed:
    """Only images from the far side are translated, so that lights may go off again."""
    image = keras.Input(gap.far.shape[1:])
    sides = _side_teller(gap)(image)
    is_far = ops.reshape(ops.cast(sides[:, 1] > sides[:, 0], "float32"), (-1, 1, 1, 1))
    either = is_far * gap.translator.to_near(image) + (1 - is_far) * image
    return Crossed(workspace.fronts.save(keras.Model(image, either, name="front")), known)


def _side_teller(gap: Gap) -> keras.Model:
    teller = side_teller(gap.far.shape[1:], gap.translator.looks[0])
    near, far = (Examples.of(x, np.full(len(x), i)) for i, x in enumerate((gap.near.x, gap.far)))
    trainer = Trainer(teller, Classification(2), _BATCH)
    trainer.fit(near.join(far), _STEPS, _RATE, gap.rng, noisy=False)
    return teller
