"""The Python API: `cueline.open(...)`. It calls what the commands and the dashboard call."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import queries
from cueline.daemon.ops.reports.filters import Moment, Selection
from cueline.daemon.ops.reports.queries import Report
from cueline.daemon.ops.versions import rollback
from cueline.daemon.ops.versions.rollback import Move
from cueline.daemon.serve.coverage import Coverage, held_contexts
from cueline.daemon.serve.detectors import Detectors
from cueline.daemon.serve.router import Router
from cueline.daemon.serve.runtime import Runtime
from cueline.daemon.stream import files
from cueline.store.columns import Columns

if TYPE_CHECKING:
    import keras


@dataclass(frozen=True)
class Answers(Columns):
    """A row for each sample."""

    label: np.ndarray
    probabilities: np.ndarray
    domain: np.ndarray
    covered: np.ndarray
    version: np.ndarray


@dataclass(frozen=True)
class Detections(Columns):
    """A row for each frame, with its boxes in falling order of score. A score of 0 is padding."""

    label: np.ndarray
    scores: np.ndarray
    boxes: np.ndarray
    """x1, y1, x2 and y2, in the pixels of the frames as they were given."""
    domain: np.ndarray
    covered: np.ndarray
    version: np.ndarray


def open(path: str | Path = ".") -> Cueline:
    """The project in this folder, or with this config file. Its daemon may be running."""
    path = Path(path)
    return Cueline(Project.open(path / "config.yaml" if path.is_dir() else path))


class Cueline:
    """An open project. Each call sees the store as it is then, and fails with a `CuelineError`."""

    def __init__(self, project: Project) -> None:
        self._project = project
        serve = project.settings.serve
        self._runtime = Runtime(project.store.blobs, serve.cache, threads=0, mib=serve.cache_mib)
        self._detectors = Detectors(project.store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._project.store.db.engine.dispose()

    def status(self) -> Report:
        return queries.status(self._project)

    def history(
        self,
        *,
        domain: float | str | None = None,
        verdict: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        at: Moment | None = None,
    ) -> list[Report]:
        """The versions, oldest first. With `at`, only the version that was live at that time."""
        return queries.history(self._project, Selection(domain, verdict, since, until, at))

    def show(self, version: int | None = None) -> Report:
        return queries.show(self._project, self._project.version(version))

    def metrics(self) -> Report:
        return queries.metrics(self._project)

    def diff(self, a: int, b: int) -> Report:
        from cueline.daemon.ops.reports.diff import diff

        return diff(self._project, self._project.version(a), self._project.version(b))

    def predict(
        self, x: ArrayLike, context: ArrayLike | None = None, *, version: int | None = None
    ) -> Answers | Detections:
        """`context` is a number or time, per row or for all. Without it, the cue head routes."""
        project, version = self._project, self._project.version(version)
        store, manifest = project.store, project.store.versions.whole_manifest(version)
        coverage = Coverage(store, version, self._detectors, held_contexts(store))
        router = Router(version, manifest, self._runtime, coverage)
        samples = files.decode_arrays(x, context, router.spec, project.settings.data)
        arrays = router.predict(samples.x, samples.context).named(router.spec, samples.size)
        kind = Detections if "boxes" in arrays else Answers
        return kind(**arrays, version=np.full(len(samples), version))

    def load_model(self, version: int | None = None, *, by_context: bool = False) -> keras.Model:
        """A Keras model from `x`, or `[x, context]`, to the outputs that `export` describes."""
        store = self._project.store
        manifest = store.versions.whole_manifest(self._project.version(version))
        from cueline.daemon.learn.networks.standalone import routed_model

        return routed_model(store.blobs, manifest, by_context)

    def rollback(
        self, version: int | None = None, *, domain: float | str | None = None, reason: str = ""
    ) -> Move:
        """Roll back to `version` or the previous live version. `domain` limits it to one model."""
        target = None if version is None else self._project.version(version)
        if domain is None:
            return rollback.rollback(self._project, target, reason)
        return rollback.rollback_domain(self._project, target, domain, reason)
