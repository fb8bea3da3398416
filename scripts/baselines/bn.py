"""BN: normalise with the stream's statistics, and train nothing (Schneider et al. 2020)."""

import keras
import numpy as np
from keras import layers, ops
from scipy.special import softmax

BATCH = 200
_NORMS = (layers.BatchNormalization, layers.LayerNormalization, layers.GroupNormalization)


class BatchNorm:
    """It takes the model over. Only the normalisation layers stay trainable."""

    def __init__(self, model: keras.Model, _rng: np.random.Generator) -> None:
        self.model = model
        for layer in _leaves(model):
            layer.trainable = isinstance(layer, _NORMS)
            if isinstance(layer, layers.BatchNormalization):
                layer.momentum = 0.0  # A pass in training mode then keeps its batch's statistics.
            if isinstance(layer, layers.Dropout):
                layer.rate = 0.0

    def observe(self, x: np.ndarray) -> np.ndarray:
        """Take the statistics of this batch, and return its probabilities under them."""
        return ops.convert_to_numpy(ops.softmax(self.model(x.astype(np.float32), training=True)))

    def adapt(self, x: np.ndarray) -> np.ndarray:
        """One step as the papers take it. Returns the labels from before any weight changed."""
        labels = self.decide(probabilities := self.observe(x))
        self.train(x, probabilities)
        return labels

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Labels under the statistics that were last observed."""
        return self.decide(probabilities_of(self.model, x))

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.argmax(1)

    def train(self, x: np.ndarray, probabilities: np.ndarray) -> None:
        pass


def probabilities_of(model: keras.Model, x: np.ndarray) -> np.ndarray:
    """Every batch is padded to one shape, since JAX compiles for each."""
    padded = np.resize(x, (len(x) + -len(x) % BATCH, *x.shape[1:]))
    batches = np.split(padded, len(padded) // BATCH)
    logits = np.concatenate([model.predict_on_batch(each.astype(np.float32)) for each in batches])
    return softmax(logits[: len(x)], 1)


def _leaves(layer: keras.Layer) -> list[keras.Layer]:
    if isinstance(layer, keras.Model):
        return [leaf for inner in layer.layers for leaf in _leaves(inner)]
    return [layer]
