"""Completing a version before it is recorded: its probe scores and its provenance."""

import platform
import time
from dataclasses import replace
from functools import cache
from importlib.metadata import version

import numpy as np

from cueline.daemon.ops.project import Project
from cueline.daemon.serve.router import Router
from cueline.daemon.serve.runtime import Runtime
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.plan import window_size
from cueline.store.manifest import Manifest
from cueline.store.records import Account, Draft, Scores, State

_LIBRARIES = ("cueline", "keras", "tensorflow", "numpy", "onnxruntime")


class Drafter:
    """Scores run on the graphs that serve, so they are what a request would get."""

    def __init__(self, project: Project) -> None:
        self._settings = project.settings
        self._runtime = Runtime(project.store.blobs, models=1, threads=0)
        ids = project.store.ledger.entries(State.PROBE).id
        self._probes = project.store.ledger.load(ids) if len(ids) else None
        self._answers: dict[str, np.ndarray] = {}

    def draft(self, manifest: Manifest, account: Account, began: float) -> Draft:
        """`began` is the monotonic time at which work on the version started."""
        learn = self._settings.learn
        settings = self._settings.model_dump(mode="json", include={"learn", "gate"})
        settings["learn"]["window"] = window_size(manifest.spec, learn.window)
        scores = self._scores(manifest, account.domain)
        account = replace(
            account,
            settings=settings,
            seed=learn.seed,
            libraries=_library_versions(),
            seconds=time.monotonic() - began,
        )
        return Draft(manifest, account, scores)

    def _scores(self, manifest: Manifest, newest: float | None) -> Scores:
        if (probes := self._probes) is None:
            return {}
        assert probes.context is not None
        router = Router(0, manifest, self._runtime)
        features = router.trunk(probes.x)
        # Only one model differs from the parent's, so the others' answers are kept.
        in_use = {domain.model for domain in manifest.domains.values()}
        self._answers = {model: self._answers[model] for model in in_use & self._answers.keys()}

        def answer(model: str, rows: np.ndarray | slice) -> np.ndarray:
            if model not in self._answers:
                self._answers[model] = router.run(model, features)
            return self._answers[model][rows]

        newest_model = manifest.domains[min(manifest.domains) if newest is None else newest].model
        probabilities = {
            "context": router.by_context(probes.context, answer)[0],
            "cue": router.by_cue(features, answer)[0],
            "newest": answer(newest_model, slice(None)),
        }
        domains = Axis.of(manifest.spec).domain(probes.context)
        return {
            routing: accuracy_by_domain(answers.argmax(1) == probes.y, domains)
            for routing, answers in probabilities.items()
        }


def accuracy_by_domain(correct: np.ndarray, domains: np.ndarray) -> dict[float, float]:
    centres, rows = np.unique(domains, return_inverse=True)
    accuracy = np.bincount(rows, correct) / np.bincount(rows)
    return dict(zip(centres.tolist(), accuracy.tolist(), strict=True))


@cache
def _library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
