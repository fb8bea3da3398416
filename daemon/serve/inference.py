"""Parse, predict and serialise a request, each step on the executor that suits its size."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from cueline.daemon.serve import json_response, protocol
from cueline.daemon.serve.batcher import Batcher
from cueline.daemon.serve.executors import Executors
from cueline.daemon.serve.ingest import Ingester
from cueline.daemon.serve.metrics import Metrics
from cueline.daemon.serve.protocol import Reply
from cueline.daemon.serve.router import Prediction, Router
from cueline.daemon.serve.runtime import NotLoadedError
from cueline.daemon.settings import Settings
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec
from cueline.store.records import Samples

if TYPE_CHECKING:
    from cueline.daemon.serve.uploads import Upload

_QUICK_SECONDS, _SHORT_SECONDS = 0.002, 0.02
_SHORT_TEXT, _LONG_TEXT = 2**16, 2**20
_BINARY_SPEEDUP = 16
"""Binary data is this many times faster to read and write than JSON."""
_TIME_SLOWDOWN = 32
"""Times and named columns are this many times slower to parse than numbers."""
_JSON_BYTES_PER_VALUE = 12
_SMALL_BATCH = 8
_MAX_ANSWER_VALUES = 2**26


class Inference:
    def __init__(
        self, settings: Settings, ingester: Ingester, metrics: Metrics, executors: Executors
    ) -> None:
        self._name = settings.name
        self._data = settings.data
        self._ingester = ingester
        self._metrics = metrics
        self._batcher = Batcher()
        self._executors = executors

    async def infer(self, router: Router, body: bytes, json_length: int | None) -> Reply:
        text = len(body) if json_length is None else min(json_length, len(body))
        samples, context, options = await self._convert(
            text, len(body) - text, protocol.unpack, body, json_length, router.spec
        )
        if context is not None:
            arguments = (context, len(samples), router.spec, self._data)
            text = sum(map(len, context.flat)) * _TIME_SLOWDOWN if context.dtype == object else 0
            context = await self._convert(text, 0, protocol.contexts, *arguments)
        arrays = await self._predict(router, Samples(samples.x, context, size=samples.size))
        text = binary = 0
        for output, is_binary in options.outputs.items():
            if is_binary:
                binary += arrays[output].size * 4
            else:
                text += arrays[output].size * _JSON_BYTES_PER_VALUE
        answer = (self._name, router.version, options, arrays)
        return await self._convert(text, binary, protocol.reply, *answer)

    async def predict(self, router: Router, upload: Upload) -> Reply:
        samples, single = await self.read(upload, router.spec)
        arrays = await self._predict(router, samples)
        text = len(samples) * math.prod(router.spec.output_shape) * _JSON_BYTES_PER_VALUE
        return await self._convert(
            text, 0, json_response.reply, router.spec, router.version, single, arrays
        )

    async def read(self, upload: Upload, spec: Spec) -> tuple[Samples, bool]:
        if upload.is_json and not upload.is_image:
            if len(upload.body) * _TIME_SLOWDOWN <= _SHORT_TEXT:
                return upload.read(spec, self._data)
            quick = min(upload.json_length or math.inf, len(upload.body)) <= _SHORT_TEXT
        else:  # A small file may decompress to a large one. Images and arrays release the GIL.
            quick = upload.is_image or upload.is_arrays or upload.is_short_text(_SHORT_TEXT)
            quick &= not upload.is_video
        executor = self._executors.small if quick else self._executors.text
        return await executor.run(upload.read, spec, self._data)

    async def _predict(self, router: Router, samples: Samples) -> dict[str, np.ndarray]:
        prediction = None
        if (seconds := router.seconds(samples)) <= _QUICK_SECONDS:
            with suppress(NotLoadedError):  # Loading a model would hold up the event loop.
                if self._batcher.may_skip_queue():
                    prediction = router.predict(samples.x, samples.context, may_load=False)
                else:
                    prediction = await self._batcher.predict(router, samples)
        if prediction is None:
            prediction = await self._predict_in_thread(router, samples, seconds)
        self._metrics.count_answers(self._name, prediction.domain, by_cue=samples.context is None)
        self._ingester.buffer(samples)
        return prediction.named(router.spec, samples.size)

    async def _predict_in_thread(
        self, router: Router, samples: Samples, seconds: float
    ) -> Prediction:
        limit = max(_MAX_ANSWER_VALUES // math.prod(router.spec.output_shape), 1)
        if len(samples) > limit:
            raise BadInputError(f"The answer would be too large. Send at most {limit:,} samples.")
        small = len(samples) <= _SMALL_BATCH or seconds <= _SHORT_SECONDS
        executor = self._executors.small if small else self._executors.large
        return await executor.run(router.predict, samples.x, samples.context)

    async def _convert[T](
        self, text: int, binary: int, work: Callable[..., T], *arguments: Any
    ) -> T:
        """Run `work`, which parses or serialises `text` bytes of JSON and `binary` other bytes."""
        if text + binary // _BINARY_SPEEDUP <= _SHORT_TEXT:
            return work(*arguments)
        executor = self._executors.text if text > _LONG_TEXT else self._executors.small
        return await executor.run(work, *arguments)
