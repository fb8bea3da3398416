"""Samples from a request's body, in whichever form a person has them."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cueline.daemon.serve import protocol
from cueline.daemon.settings import DataSettings
from cueline.daemon.stream import files
from cueline.daemon.stream.read import images, tables
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec
from cueline.store.records import Samples

_IMAGE_STARTS = (b"\x89PNG", b"\xff\xd8", b"II*\0", b"MM\0*")
_FILE_STARTS = {b"PK\x03\x04": ".npz", b"\x89HDF": ".h5", b"PAR1": ".parquet"}


@dataclass(frozen=True)
class Upload:
    body: bytes
    name: str = ""
    """The file's name, which may hold an image's context or tell a table's format."""
    context: str | None = None
    """For all of its samples; it overrules their own."""

    def read(self, spec: Spec, data: DataSettings) -> Samples:
        if self.context is None:
            return self._samples(spec, data)
        context = files.decode_context(self.context, spec, data)
        samples = self._samples(spec, data.model_copy(update={"context": "none"}))
        return replace(samples, context=np.full(len(samples), context))

    def _samples(self, spec: Spec, data: DataSettings) -> Samples:
        body, suffix = self.body, Path(self.name).suffix.lower()
        if body.startswith(_IMAGE_STARTS) or suffix in images.SUFFIXES:
            return files.decode_image(body, spec, data, self.name)
        if suffix not in tables.SUFFIXES and body[:64].lstrip().startswith((b"{", b"[")):
            return _from_json(protocol.decode(body), spec, data)
        suffix = _FILE_STARTS.get(body[:4], suffix if suffix in tables.SUFFIXES else ".csv")
        if spec.is_image and suffix in tables.SUFFIXES:  # It would be taken for a manifest.
            raise BadInputError("The body is not a PNG, JPEG or TIFF image, arrays, or JSON.")
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / f"body{suffix}").write_bytes(body)
            return files.read_unlabelled(path, spec, data)


def _from_json(message: Any, spec: Spec, data: DataSettings) -> Samples:
    if isinstance(message, dict) and isinstance(message.get("inputs"), list):
        request = protocol.parse(message, spec)
        return Samples(request.x, request.context)
    return files.decode_rows(message if isinstance(message, list) else [message], spec, data)
