"""Samples from a request body: an image, JSON, a table or a file of arrays."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from cueline.daemon.serve import protocol, tensors
from cueline.daemon.settings import DataSettings
from cueline.daemon.stream import files, frames, validate
from cueline.daemon.stream.read import arrays
from cueline.daemon.stream.read.errors import IncompleteError, tightened
from cueline.daemon.stream.read.imagery import images, video
from cueline.daemon.stream.read.tabular import tables
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec
from cueline.store.records import Samples

_MAGIC_BYTES = {b"PK\x03\x04": ".npz", b"\x89HDF": ".h5", b"PAR1": ".parquet"}
_LABEL_ARRAYS = ("id", "x", "y", "context")
_WITH_CURL = "With curl, send a file as --data-binary @FILE."


@dataclass(frozen=True)
class Upload:
    body: bytes
    max_bytes: int
    """The limit on the body's decompressed size."""
    json_length: int | None = None
    name: str = ""
    """The file's name, which may hold an image's context or tell a table's format."""
    context: str | None = None
    """A context for all samples, which overrides their own."""
    predicting: bool = True

    @property
    def is_image(self) -> bool:
        return images.is_image(Path(self.name)) or bool(images.START.match(self.body))

    @property
    def is_video(self) -> bool:
        return video.is_video(Path(self.name)) or bool(video.START.match(self.body))

    @property
    def is_arrays(self) -> bool:
        return _MAGIC_BYTES.get(self.body[:4]) in arrays.SUFFIXES

    def is_short_text(self, limit: int) -> bool:
        return self.body[:4] not in _MAGIC_BYTES and len(self.body) <= limit

    @property
    def is_json(self) -> bool:
        named_otherwise = Path(self.name).suffix.lower() in tables.SUFFIXES
        return not named_otherwise and self.body[:64].lstrip().startswith((b"{", b"["))

    def read(self, spec: Spec, data: DataSettings) -> tuple[Samples, bool]:
        """The samples, and whether the body is one sample rather than a collection."""
        try:
            if self.context is None:
                return self._read(spec, data)
            context = files.decode_contexts([self.context], spec, data)
            samples, single = self._read(spec, data.model_copy(update={"context": "none"}))
        except IncompleteError as error:  # curl's -d drops a file's line ends.
            raise BadInputError(f"{error} {_WITH_CURL}") from None
        return replace(samples, context=validate.contexts(context, len(samples))), single

    @contextmanager
    def as_labels(self) -> Iterator[Path]:
        """The body as a file that `label` would take."""
        if self.is_image or self.is_video:
            raise BadInputError("An image has no label in it. Send ids, or arrays x and y.")
        body, suffix = _as_file(protocol.decode(self.body)) if self.is_json else (self.body, "")
        with self._on_disk(body, suffix or self._suffix()) as path:
            yield path

    def _read(self, spec: Spec, data: DataSettings) -> tuple[Samples, bool]:
        body = self.body
        if self.json_length is not None:
            request = protocol.unpack(body, self.json_length, spec)
            return protocol.samples_of(request, spec, data), False
        if self.is_image or self.is_video:
            with tightened(self.max_bytes):
                return files.decode_image(body, spec, data, self.name), self.is_image
        if self.is_json:
            return from_json(protocol.decode(body), spec, data, self.predicting)
        if spec.is_image and not self.is_arrays:  # A table would be taken for a manifest.
            self._refuse_gzip()
            raise BadInputError(
                f"The body is not a {images.KINDS} image, a video, arrays, or JSON. {_WITH_CURL}"
            )
        with self._on_disk(body, self._suffix()) as path:
            return files.read_unlabelled(path, spec, data, self.predicting), False

    def _suffix(self) -> str:
        self._refuse_gzip()
        named = Path(self.name).suffix.lower()
        suffix = _MAGIC_BYTES.get(self.body[:4], named if named in tables.SUFFIXES else ".csv")
        if suffix == ".csv" and b"\n" not in self.body:
            raise BadInputError(f"The body is not JSON, or a table of several lines. {_WITH_CURL}")
        return suffix

    def _refuse_gzip(self) -> None:
        if self.body.startswith(b"\x1f\x8b"):
            raise BadInputError(
                "The body is packed with gzip. Send Content-Encoding: gzip with it."
            )

    @contextmanager
    def _on_disk(self, body: bytes, suffix: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder, tightened(self.max_bytes):
            (path := Path(folder) / f"body{suffix}").write_bytes(body)
            yield path


def _as_file(message: Any) -> tuple[bytes, str]:
    """JSON rows as JSON Lines, or JSON arrays as an .npz file."""
    if isinstance(message, list) or not isinstance(message.get("y"), list):
        rows = message if isinstance(message, list) else [message]
        return b"".join(orjson.dumps(row) + b"\n" for row in rows), ".jsonl"
    try:
        given: dict[str, Any] = {k: np.array(message[k]) for k in _LABEL_ARRAYS if k in message}
        np.savez(file := io.BytesIO(), allow_pickle=False, **given)
    except ValueError:
        raise BadInputError("Each array must hold only numbers or texts, in equal rows.") from None
    return file.getvalue(), ".npz"


def from_json(
    message: Any, spec: Spec, data: DataSettings, predicting: bool
) -> tuple[Samples, bool]:
    """The samples, and whether the message is one sample rather than a collection."""
    if isinstance(message, list):
        if message and not isinstance(message[0], dict):
            raise BadInputError('Send rows by column name, or bare values as {"x": [...]}.')
        return files.decode_rows(message, spec, data, predicting), False
    if isinstance(message.get("inputs"), list):
        return protocol.samples_of(protocol.unpack_message(message, spec), spec, data), False
    if not isinstance(message.get("x"), list):
        if not spec.layout.features and not data.columns:
            raise BadInputError('This model has no column names. Send {"x": [...], "context": 1}.')
        return files.decode_rows([message], spec, data, predicting), True
    if unknown := sorted(message.keys() - {"x", "context"}):
        raise BadInputError(f"Beside x there may be a context, but no {unknown[0]!r:.80}.")
    x, context = tensors.from_list("x", message["x"]), None
    single = x.shape in (spec.shape, spec.shape[:2]) or (x.ndim == 3 and spec.shape[2:] > (1,))
    samples = frames.samples(x[None] if single else x, spec.shape, spec.layout, spec.task_type)
    if (given := message.get("context")) is not None:
        texts = list(map(str, given if isinstance(given, list) and given else [given]))
        context = validate.contexts(files.decode_contexts(texts, spec, data), len(samples))
    return replace(samples, context=context), single
