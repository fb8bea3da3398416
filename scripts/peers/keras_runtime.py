"""The quickest way that we found to run a Keras model in MLServer: a concrete `tf.function`."""

import keras
import numpy as np
import tensorflow as tf
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse


class Runtime(MLModel):
    async def load(self) -> bool:
        model = keras.saving.load_model(self.settings.parameters.uri, compile=False)
        traced = tf.function(lambda x: model(x, training=False))
        self._run = traced.get_concrete_function(tf.TensorSpec(model.input_shape))
        self._run(tf.zeros((1, *model.input_shape[1:])))
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        x = tf.constant(NumpyCodec.decode_input(payload.inputs[0]).astype(np.float32, copy=False))
        output = NumpyCodec.encode_output("probabilities", self._run(x).numpy())
        return InferenceResponse(model_name=self.name, outputs=[output])
