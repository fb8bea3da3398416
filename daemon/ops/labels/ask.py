"""Choosing the stored samples whose labels would tell or teach most."""

import numpy as np

from cueline.daemon.measure.representatives import directions, one_of_each_cluster
from cueline.daemon.measure.scores import SCORERS
from cueline.daemon.measure.similarity import evenly
from cueline.daemon.ops.data.predict import predictions
from cueline.daemon.ops.project import Project
from cueline.daemon.progress import silent
from cueline.daemon.stream.plan import window_size
from cueline.daemon.stream.recent import is_held, recent_samples
from cueline.store.errors import NotFoundError
from cueline.store.records import DRIFT_HOLDS, Samples
from cueline.store.repositories.stream import Recent

_TO_TEACH, _TO_TELL = 20, 40
"""The fewest labels that are worth giving to one domain."""
_POOL_WINDOWS, _MIN_POOL, _POOL_TO_TELL = 4, 200, 400
_DIFFERENT = 0.1
"""Two answers disagree if they differ on this share of the pixels or boxes."""


def choose(project: Project, count: int, domain: float | None = None) -> np.ndarray:
    """Sample ids, shuffled, so that a labeller who stops early has still seen a fair share."""
    store = project.store
    rng = np.random.default_rng([project.settings.learn.seed, store.ledger.streamed()])
    pools = _neediest(project, count) if domain is None else [recent_samples(store, domain)]
    if not (pools := [pool for pool in pools if not store.labels.settled(pool.id).all()]):
        raise NotFoundError(
            "There is no stored sample left to label. The daemon must first take some in."
        )
    if is_held(pools[0]):
        return rng.permutation(_to_teach(project, pools, count))
    shares = np.diff(np.linspace(0, count, len(pools) + 1).round().astype(int))
    found = (_to_tell(project, pool, n, rng) for pool, n in zip(pools, shares, strict=True))
    return rng.permutation(np.concatenate(list(found)))


def _neediest(project: Project, count: int) -> list[Recent]:
    """Held domains if there are any. Those with the fewest labels go first, then the newest."""
    store = project.store
    given, newest = store.labels.counts(), store.stream.last_ids()
    held = {hold.domain for hold in store.holds.all() if hold.kind in DRIFT_HOLDS}
    for domains, each, is_fit in ((held, _TO_TEACH, is_held), (newest, _TO_TELL, len)):
        pools: list[Recent] = []
        for domain in sorted(domains, key=lambda d: (given.get(d, 0) // each, -newest[d])):
            pool = recent_samples(store, domain)
            if is_fit(pool) and not store.labels.settled(pool.id).all():
                pools.append(pool)
            # A domain that the stream has only just entered does not use up a share.
            ample = sum(len(pool) >= 2 * each for pool in pools)
            if ample >= max(1, count // each) and sum(map(len, pools)) >= count:
                break
        if sum(map(len, pools)) >= (_TO_TEACH if is_fit is is_held else 1):
            return [pool for pool in pools if len(pool) >= 2 * each] or pools
    return []


def _to_teach(project: Project, pools: list[Recent], count: int) -> np.ndarray:
    """The domains are clustered together, so that alike ones are not asked the same twice."""
    window = window_size(project.spec, project.settings.learn.window)
    size = max(_POOL_WINDOWS * window // len(pools), _MIN_POOL, 2 * count // len(pools))
    ids, taken = map(np.concatenate, zip(*(_some(project, p, size) for p in pools), strict=True))
    vectors = directions(project.store.ledger.load(ids).x)
    return ids[one_of_each_cluster(vectors, taken, count, None)]


def _to_tell(project: Project, pool: Recent, count: int, rng: np.random.Generator) -> np.ndarray:
    """Half go to the samples on which the live version and version 1 disagree, if there are any."""
    ids, taken = _some(project, pool, max(_POOL_TO_TELL, 2 * count))
    samples = project.store.ledger.load(ids)
    live, frozen = (_answers(project, samples, v) for v in (project.version(None), 1))
    differ = SCORERS[project.spec.metric].disagreement(live, frozen) > _DIFFERENT
    agreed = min(np.sum(~differ & ~taken), count - min(np.sum(differ & ~taken), count // 2))
    vectors = directions(samples.x)
    return np.concatenate(
        [
            ids[rows][one_of_each_cluster(vectors[rows], taken[rows], int(share), rng)]
            for rows, share in ((differ, count - agreed), (~differ, agreed))
        ]
    )


def _some(project: Project, pool: Recent, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Ids of open samples and of some that are labelled or skipped, and a mask of the latter."""
    settled = project.store.labels.settled(pool.id)
    free, taken = pool.id[~settled], pool.id[settled][-_MIN_POOL:]
    ids = np.concatenate([free[evenly(len(free), size)], taken])
    return ids, np.isin(ids, taken)


def _answers(project: Project, samples: Samples, version: int) -> np.ndarray:
    parts = predictions(project, samples, version, False, silent)
    return np.concatenate([prediction.outputs for _, prediction in parts])
