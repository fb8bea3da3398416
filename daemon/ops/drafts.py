"""Completing a version before it is recorded: its probe scores and its provenance."""

import platform
import sys
import time
from dataclasses import replace
from functools import cache
from importlib import metadata

from cueline.daemon.ops.probes import Probes
from cueline.daemon.ops.project import Project
from cueline.daemon.stream.plan import window_size
from cueline.store.manifest import Manifest
from cueline.store.records import Account, Draft

_LIBRARIES = ("cueline", "keras", "numpy", "onnxruntime")
_BACKENDS = ("tensorflow", "jax", "torch")
version = cache(metadata.version)


class Drafter:
    def __init__(self, project: Project) -> None:
        self._settings = project.settings
        self.probes = Probes(project.store)

    def draft(self, manifest: Manifest, account: Account, began: float) -> Draft:
        """`began` is the monotonic time at which work on the version started."""
        learn = self._settings.learn
        settings = self._settings.model_dump(mode="json", include={"learn", "gate"})
        settings["learn"]["window"] = window_size(manifest.spec, learn.window)
        scores = self.probes.scores(manifest, account.domain)
        account = replace(
            account,
            settings=settings,
            seed=learn.seed,
            libraries=_library_versions(),
            seconds=time.monotonic() - began,
        )
        return Draft(manifest, account, scores)


def _library_versions() -> dict[str, str]:
    names = (*_LIBRARIES, *(backend for backend in _BACKENDS if backend in sys.modules))
    return {"python": platform.python_version()} | {name: version(name) for name in names}
