"""mosec. It takes the protocol's JSON, or an image as bare pixels."""

import os

import mosec
import numpy as np
import orjson
from session import Session


class Worker(mosec.Worker):
    def __init__(self) -> None:
        super().__init__()
        self._session = Session()

    def deserialize(self, data: bytes) -> np.ndarray:
        if len(self._session.shape) > 1:
            return np.frombuffer(data, np.uint8)
        return np.array(orjson.loads(data)["inputs"][0]["data"], np.float32)

    def forward(self, data: np.ndarray | list[np.ndarray]) -> np.ndarray | list[np.ndarray]:
        return (
            list(self._session(np.stack(data))) if isinstance(data, list) else self._session(data)
        )

    def serialize(self, data: np.ndarray) -> bytes:
        output = {"name": "probabilities", "datatype": "FP32", "shape": data.shape, "data": data}
        return orjson.dumps({"outputs": [output]}, option=orjson.OPT_SERIALIZE_NUMPY)


if __name__ == "__main__":
    server = mosec.Server()
    server.append_worker(Worker, max_batch_size=int(os.environ["BATCH"]), max_wait_time=1)
    server.run()
