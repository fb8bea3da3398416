"""Scoring a version on the probes. It runs the graphs that serve, so it is what a request gets."""

import math
from collections import defaultdict

import numpy as np

from cueline.daemon.measure.scores import Scorer, new_scorer
from cueline.daemon.serve.router import Router
from cueline.daemon.serve.runtime import Runtime
from cueline.daemon.stream.axis import Axis
from cueline.store.manifest import Manifest, ModelKey, Spec
from cueline.store.records import Samples, Scores, State
from cueline.store.store import Store

_STRIDE_VALUES = 2**23
_KEPT_VALUES = 2**26


def strides(samples: Samples, spec: Spec) -> list[slice]:
    """Runs of rows that are small enough to predict at once."""
    stride = max(1, _STRIDE_VALUES // max(math.prod(spec.shape), math.prod(spec.output_shape)))
    return [slice(start, start + stride) for start in range(0, len(samples), stride)]


def count(scorer: Scorer, samples: Samples, probabilities: np.ndarray, spec: Spec) -> None:
    context = np.zeros(len(samples)) if samples.context is None else samples.context
    scorer.add(samples, probabilities, Axis.of(spec).domain(context))


def stored_probes(store: Store) -> Samples | None:
    ids = store.ledger.entries(State.PROBE).id
    return store.ledger.load(ids) if len(ids) else None


class Probes:
    def __init__(self, store: Store, probes: Samples | None) -> None:
        self.count = len(probes or ())
        self._runtime = Runtime(store.blobs, models=4, threads=0)
        self._probes = probes
        # Only one model differs from the parent's, so the trunk's and others' outputs are kept.
        self._kept: dict[tuple[str | ModelKey, int], np.ndarray] = {}
        self._last: tuple[Manifest, float | None, Scores] | None = None

    def scores(self, manifest: Manifest, newest: float | None) -> Scores:
        if self._last is None or self._last[:2] != (manifest, newest):
            self._last = manifest, newest, self._scores(manifest, newest)
        return self._last[2]

    def _scores(self, manifest: Manifest, newest: float | None) -> Scores:
        if self._probes is None:
            return {}
        spec, domains = manifest.spec, manifest.domains
        in_use = {manifest.trunk, *(domain.model_key for domain in domains.values())}
        self._kept = {key: values for key, values in self._kept.items() if key[0] in in_use}
        alone = domains[min(domains) if newest is None else newest].model_key
        router = Router(0, manifest, self._runtime)
        scorers: dict[str, Scorer] = defaultdict(lambda: new_scorer(spec))
        for rows in strides(self._probes, spec):
            some = self._probes[rows]
            for routing, answers in self._answers(router, alone, some, rows.start).items():
                count(scorers[routing], some, answers, spec)
        return {
            routing: {domain: scorer.score(domain) for domain in scorer.domains}
            for routing, scorer in scorers.items()
        }

    def _answers(
        self, router: Router, newest: ModelKey, probes: Samples, part: int
    ) -> dict[str, np.ndarray]:
        assert probes.context is not None
        kept, size = self._kept, len(probes) * math.prod(router.spec.output_shape)
        if (features := kept.get((router.manifest.trunk, part))) is None:
            features = router.trunk(probes.x)
            if self._has_room(features.size):
                kept[router.manifest.trunk, part] = features

        def answer(model: ModelKey, rows: np.ndarray | slice) -> np.ndarray:
            if (model, part) not in kept:
                if not self._has_room(size):
                    return router.run(probes.x, features, model, rows)
                kept[model, part] = router.run(probes.x, features, model, slice(None))
            return kept[model, part][rows]

        return {
            "context": router.by_context(probes.context, answer)[0],
            "cue": router.by_cue(features, answer)[0],
            "newest": answer(newest, slice(None)),
        }

    def _has_room(self, size: int) -> bool:
        return size + sum(values.size for values in self._kept.values()) <= _KEPT_VALUES
