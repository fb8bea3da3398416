"""From a body to its answer: read, predict and write, each in the lane that suits its size."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from cueline.daemon.serve import json_response, protocol
from cueline.daemon.serve.batcher import Batcher
from cueline.daemon.serve.executors import Executors
from cueline.daemon.serve.ingest import Intake
from cueline.daemon.serve.metrics import Metrics
from cueline.daemon.serve.protocol import Reply
from cueline.daemon.serve.router import Prediction, Router
from cueline.daemon.settings import Settings
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec
from cueline.store.records import Samples

if TYPE_CHECKING:
    from cueline.daemon.serve.uploads import Upload

T = TypeVar("T")
_QUICK_SECONDS, _SHORT_SECONDS = 0.002, 0.02
_SHORT_TEXT, _LONG_TEXT = 2**16, 2**20
_BINARY_PER_TEXT = 16
"""Binary data is this much quicker to read and write."""
_TEXT_PER_TIME = 32
"""Times and named columns are this much slower to read than numbers."""
_TEXT_PER_VALUE = 12
_FEW = 8
_MAX_ANSWER_VALUES = 2**26


class Inference:
    def __init__(self, settings: Settings, intake: Intake, metrics: Metrics) -> None:
        self._name = settings.name
        self._data = settings.data
        self._intake = intake
        self._metrics = metrics
        self._batcher = Batcher()
        self.executors = Executors(settings.serve.max_queue_seconds)

    async def tensors(self, router: Router, body: bytes, json_length: int | None) -> Reply:
        text = len(body) if json_length is None else min(json_length, len(body))
        x, context, wish = await self._convert(
            text, len(body) - text, protocol.unpack, body, json_length, router.spec
        )
        if context is not None:
            arguments = (context, len(x), router.spec, self._data)
            text = sum(map(len, context.flat)) * _TEXT_PER_TIME if context.dtype == object else 0
            context = await self._convert(text, 0, protocol.contexts, *arguments)
        samples = Samples(x, context)
        prediction = await self._predict(router, samples)
        sizes = [0, 0]
        for output, binary in wish.outputs.items():
            sizes[binary] += getattr(prediction, output).size
        answer = (self._name, router.version, wish, prediction)
        return await self._convert(
            sizes[0] * _TEXT_PER_VALUE, sizes[1] * 4, protocol.reply, *answer
        )

    async def plain(self, router: Router, upload: "Upload") -> Reply:
        samples, single = await self.read(upload, router.spec)
        prediction = await self._predict(router, samples)
        text = prediction.probabilities.size * _TEXT_PER_VALUE
        return await self._convert(
            text, 0, json_response.reply, router.spec, router.version, single, prediction
        )

    async def read(self, upload: "Upload", spec: Spec) -> tuple[Samples, bool]:
        if upload.is_json and not upload.is_image:
            if len(upload.body) * _TEXT_PER_TIME <= _SHORT_TEXT:
                return upload.read(spec, self._data)
            quick = min(upload.json_length or math.inf, len(upload.body)) <= _SHORT_TEXT
        else:  # A small file may unpack to a large one. Images and arrays let other threads run.
            quick = upload.is_image or upload.is_arrays or upload.is_short_text(_SHORT_TEXT)
        return await (self.executors.few if quick else self.executors.text).run(
            upload.read, spec, self._data
        )

    async def _predict(self, router: Router, samples: Samples) -> Prediction:
        quick = (seconds := router.seconds(samples)) <= _QUICK_SECONDS
        if quick and self._batcher.is_quiet():
            prediction = router.predict(samples.x, samples.context)
        elif quick:
            prediction = await self._batcher.predict(router, samples)
        elif len(samples) > (
            most := max(_MAX_ANSWER_VALUES // math.prod(router.spec.output_shape), 1)
        ):
            raise BadInputError(f"The answer would be too large. Send at most {most:,} samples.")
        else:
            small = len(samples) <= _FEW or seconds <= _SHORT_SECONDS
            executor = self.executors.few if small else self.executors.many
            prediction = await executor.run(router.predict, samples.x, samples.context)
        self._metrics.count_answers(prediction.domain, by_cue=samples.context is None)
        self._intake.overhear(samples)
        return prediction

    async def _convert(self, text: int, binary: int, work: Callable[..., T], *arguments: Any) -> T:
        """Read or write so many bytes of each kind."""
        if text + binary // _BINARY_PER_TEXT <= _SHORT_TEXT:
            return work(*arguments)
        return await (self.executors.text if text > _LONG_TEXT else self.executors.few).run(
            work, *arguments
        )
