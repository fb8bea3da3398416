"""SHALFS, the shared latent feature space approach (Schutera 2023, section 3.2).

The far-to-near translator goes in front of the model, whose weights do not change.
"""

import keras
import numpy as np
from keras import ops

from cueline.daemon.learn.bridge.base import BridgeInput, BridgeResult
from cueline.daemon.learn.bridge.unit_networks import side_classifier
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.tasks.classification import Classification
from cueline.daemon.learn.training.loop import Trainer
from cueline.daemon.learn.workspace import Workspace

_STEPS, _BATCH, _LEARNING_RATE = 300, 32, 1e-2


def shalfs(workspace: Workspace, given: BridgeInput, known: np.ndarray) -> BridgeResult:
    """A near/far classifier lets near images bypass the translator, in case the jump reverses."""
    image = keras.Input(given.far.shape[1:])
    logits = _train_side_classifier(given)(image)
    is_far = ops.reshape(ops.cast(logits[:, 1] > logits[:, 0], "float32"), (-1, 1, 1, 1))
    output = is_far * given.translator.to_near(image) + (1 - is_far) * image
    return BridgeResult(workspace.fronts.save(keras.Model(image, output, name="front")), known)


def _train_side_classifier(given: BridgeInput) -> keras.Model:
    classifier = side_classifier(given.far.shape[1:], given.translator.moments[0])
    sides = (Examples.of(x, np.full(len(x), i)) for i, x in enumerate((given.near.x, given.far)))
    trainer = Trainer(classifier, Classification(2), _BATCH)
    trainer.fit(Examples.join(*sides), _STEPS, _LEARNING_RATE, given.rng, augment=False)
    return classifier
