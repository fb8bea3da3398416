"""The samples in an MQTT message: an image, or JSON as `POST /ingest` takes it."""

from dataclasses import replace
from datetime import datetime

import orjson

from cueline.daemon.serve import uploads
from cueline.daemon.settings import Settings
from cueline.daemon.sources.base import as_context
from cueline.daemon.stream import files
from cueline.daemon.stream.read.contexts import Clock
from cueline.daemon.stream.read.errors import limit
from cueline.daemon.stream.read.imagery import images
from cueline.daemon.stream.read.options import ReadOptions
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec
from cueline.store.records import Samples


class Payloads:
    def __init__(self, spec: Spec, settings: Settings, needs_context: bool) -> None:
        self._spec, self._data, self._needs_context = spec, settings.data, needs_context
        self._max_bytes = settings.serve.max_body_bytes
        self._takes_times = Clock(ReadOptions.of(spec, settings.data)).takes_times

    def read(self, payload: bytes, received: datetime) -> tuple[Samples, bool]:
        """The samples, and whether they brought a context. Else they may get the time."""
        limit("the message", len(payload), self._max_bytes, "Raise serve.max_body_mib.")
        try:
            samples = self._samples(payload)
        except BadInputError:
            raise
        except Exception as error:  # Otherwise the broker would send this message for ever.
            raise BadInputError(f"it could not be read ({type(error).__name__}).") from None
        if samples.context is not None:
            self._needs_context = True
            return samples, True
        if not self._needs_context:
            return samples, False
        if not self._takes_times:
            raise BadInputError("there is no context, and this store needs one.")
        context = as_context(received, len(samples), self._spec, self._data)
        return replace(samples, context=context), False

    def _samples(self, payload: bytes) -> Samples:
        if images.START.match(payload):
            return files.decode_image(payload, self._spec, self._data)
        try:
            message = orjson.loads(payload)
        except orjson.JSONDecodeError as error:
            raise BadInputError(f"it is neither an image nor JSON ({error.msg}).") from None
        if not isinstance(message, dict | list):
            raise BadInputError('it is a bare value. Send an object, such as {"speed": 1.5}.')
        # As for a prediction, a row that lacks a column is an error rather than a gap.
        return uploads.from_json(message, self._spec, self._data, predicting=True)[0]
