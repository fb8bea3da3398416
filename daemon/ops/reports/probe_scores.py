"""Scoring a version on the probes. It runs the serving graphs, so it scores what requests get."""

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

_BATCH_VALUES = 2**23
_MAX_CACHED_VALUES = 2**26


def batch_slices(samples: Samples, spec: Spec) -> list[slice]:
    """Slices of `samples` that are small enough to predict at once."""
    size = max(1, _BATCH_VALUES // max(math.prod(spec.shape), math.prod(spec.output_shape)))
    return [slice(start, start + size) for start in range(0, len(samples), size)]


def count(scorer: Scorer, samples: Samples, outputs: np.ndarray, spec: Spec) -> None:
    context = np.zeros(len(samples)) if samples.context is None else samples.context
    scorer.add(samples, outputs, Axis.of(spec).domain(context))


def stored_probes(store: Store) -> Samples | None:
    ids = store.ledger.entries(State.PROBE).id
    return store.ledger.load(ids) if len(ids) else None


class Probes:
    def __init__(self, store: Store, probes: Samples | None) -> None:
        self.count = len(probes or ())
        self._runtime = Runtime(store.blobs, models=4, threads=0)
        self._probes = probes
        # A new version changes one model, so the outputs of the trunk and the rest are cached.
        self._cache: dict[tuple[str | ModelKey, int], np.ndarray] = {}

    def scores(self, manifest: Manifest, newest: float | None) -> Scores:
        if self._probes is None:
            return {}
        spec, domains = manifest.spec, manifest.domains
        in_use = {manifest.trunk, *(domain.model_key for domain in domains.values())}
        self._cache = {key: values for key, values in self._cache.items() if key[0] in in_use}
        model = domains[min(domains) if newest is None else newest].model_key
        router = Router(0, manifest, self._runtime)
        scorers: dict[str, Scorer] = defaultdict(lambda: new_scorer(spec))
        for rows in batch_slices(self._probes, spec):
            some = self._probes[rows]
            for routing, answers in self._answers(router, model, some, rows.start).items():
                count(scorers[routing], some, answers, spec)
        scores: Scores = defaultdict(dict)
        for routing, scorer in scorers.items():
            scores[routing] = {domain: scorer.score(domain) for domain in scorer.domains}
            for domain in scorer.domains:
                for name, value in scorer.measures(domain).items():
                    scores[f"{routing} {name}"][domain] = value
        return dict(scores)

    def _answers(
        self, router: Router, newest: ModelKey, probes: Samples, part: int
    ) -> dict[str, np.ndarray]:
        assert probes.context is not None
        cache, size = self._cache, len(probes) * math.prod(router.spec.output_shape)
        if (features := cache.get((router.manifest.trunk, part))) is None:
            features = router.trunk(probes.x)
            if self._has_room(features.size):
                cache[router.manifest.trunk, part] = features

        def answer(model: ModelKey, rows: np.ndarray | slice) -> np.ndarray:
            if (model, part) not in cache:
                if not self._has_room(size):
                    return router.run(probes.x, features, model, rows)
                cache[model, part] = router.run(probes.x, features, model, slice(None))
            return cache[model, part][rows]

        return {
            "context": router.by_context(features, probes.context, answer)[0],
            "cue": router.by_cue(features, answer)[0],
            "newest": answer(newest, slice(None)),
        }

    def _has_room(self, size: int) -> bool:
        return size + sum(values.size for values in self._cache.values()) <= _MAX_CACHED_VALUES
