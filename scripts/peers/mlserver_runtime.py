"""MLServer's runtime. It takes numbers, or an image's pixels in Base64."""

import numpy as np
from mlserver import MLModel
from mlserver.codecs import Base64Codec, NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse
from session import Session


class Runtime(MLModel):
    async def load(self) -> bool:
        self._session = Session()
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        if (tensor := payload.inputs[0]).datatype == "BYTES":
            found = self._session(np.frombuffer(Base64Codec.decode_input(tensor)[0], np.uint8))
        else:
            found = self._session(NumpyCodec.decode_input(tensor))
        output = NumpyCodec.encode_output("probabilities", found)
        return InferenceResponse(model_name=self.name, outputs=[output])
