"""t-SNE maps: of a version's domains, and of the two sides of a bridge."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cueline.daemon.measure import maps
from cueline.daemon.measure.similarity import evenly
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import sample_previews

_MAX_DOMAINS, _MAX_HOLDS = 8, 2
_SAMPLES = 60


def domain_map(project: Project, version: int | None = None) -> dict[str, Any]:
    """Some of the version's domains, nearest to the source first, and the largest holds."""
    store, version = project.store, project.version(version)
    manifest = store.versions.whole_manifest(version)
    origin = manifest.sources[0].centre
    trained = [domain for domain in manifest.domains.values() if not domain.borrowed]
    trained.sort(key=lambda domain: abs(float(project.axis.offset(domain.centre, origin))))
    holds = sorted(store.holds.all(), key=lambda hold: -hold.count)[:_MAX_HOLDS]
    found = {}
    for row in evenly(len(trained), _MAX_DOMAINS):
        name = f"domain {project.axis.name(trained[row].centre)}"
        found[name] = sample_previews.of_domain(store, trained[row], _SAMPLES)
    for hold in holds:
        found[f"hold {hold.id}"] = sample_previews.of_hold(store, hold.id, _SAMPLES)
    groups = mapped({name: samples.x for name, samples in found.items() if samples})
    return {"version": version, "groups": groups}


def mapped(groups: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    """Each group's t-SNE points, and its distances from all groups."""
    groups = {name: x for name, x in groups.items() if len(x) >= maps.MIN_SAMPLES}
    if not groups:
        return []
    clouds = dict(zip(groups, maps.embedded(list(groups.values())), strict=True))
    return [
        {
            "name": name,
            "points": points.round(3).tolist(),
            "spread": maps.spread(points),
            "euclidean": {to: maps.euclidean(other, points) for to, other in clouds.items()},
            "mahalanobis": {to: maps.mahalanobis(other, points) for to, other in clouds.items()},
        }
        for name, points in clouds.items()
    ]
