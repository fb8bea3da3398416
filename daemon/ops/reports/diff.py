"""What differs between two versions, and how much their predictions differ."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from cueline.daemon.measure.scores import SCORERS
from cueline.daemon.measure.similarity import evenly
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import sample_previews
from cueline.daemon.ops.reports.metrics import ROUTINGS, Measures
from cueline.daemon.serve.router import Router
from cueline.daemon.serve.runtime import Runtime
from cueline.store.errors import DamagedError, NotFoundError
from cueline.store.lineage import effective_ancestors
from cueline.store.manifest import Domain

_MAX_DOMAINS, _MAX_VALUES = 40, 2**21
"""Limits on the domains whose predictions are compared, and on the input values in each."""
_MAX_SAMPLES = 200


def diff(project: Project, a: int, b: int) -> dict[str, Any]:
    store = project.store
    records = [store.versions.get(number) for number in (a, b)]
    old, new = (store.versions.manifest(number) for number in (a, b))
    versions = store.versions.all()
    measures = Measures(store, versions)
    probed = measures.domains.tolist()
    before, after = (dict(zip(probed, measures.scores(v)["context"], strict=True)) for v in (a, b))
    changes = {
        centre: _change(old.domains.get(centre), new.domains.get(centre))
        for centre in sorted({*old.domains, *new.domains, *probed})
    }
    either = old.domains | new.domains
    disagreement = _disagreement(
        project, a, b, [either[c] for c, change in changes.items() if change]
    )
    in_a, in_b = (effective_ancestors(versions, number) for number in (a, b))
    measured = measures.of_versions()
    return {
        "a": a,
        "b": b,
        "only_in_a": sorted(in_a - in_b),
        "only_in_b": sorted(in_b - in_a),
        "domains": [
            {
                "domain": centre,
                "change": change or ("same" if centre in either else "no model"),
                "a": before.get(centre),
                "b": after.get(centre),
                "answers_changed": disagreement.get(centre),
            }
            for centre, change in changes.items()
        ],
        "cue_changed": old.cue != new.cue,
        "classes": {"a": old.spec.classes, "b": new.spec.classes},
        "settings": dict(_differences(records[0].settings, records[1].settings)),
        "measures": {by: {"a": measured[a][by], "b": measured[b][by]} for by in ROUTINGS},
    }


def _change(old: Domain | None, new: Domain | None) -> str | None:
    if old and new:
        return None if old.model_key == new.model_key else "changed"
    return "added" if new else "removed" if old else None


def _disagreement(project: Project, a: int, b: int, domains: list[Domain]) -> dict[float, float]:
    """For each domain, the share of its replay buffer that the versions label differently."""
    store, found = project.store, {}
    count = int(np.clip(_MAX_VALUES // np.prod(project.spec.shape), 8, _MAX_SAMPLES))
    runtime = Runtime(store.blobs, models=4, threads=0)
    compare = SCORERS[project.spec.metric].disagreement
    with suppress(NotFoundError, DamagedError):
        routers = [Router(v, store.versions.whole_manifest(v), runtime) for v in (a, b)]
        for row in evenly(len(domains), _MAX_DOMAINS):
            if samples := sample_previews.of_domain(store, domains[row], count):
                old, new = (
                    router.predict(samples.x, samples.context).outputs for router in routers
                )
                found[domains[row].centre] = float(compare(old, new).mean())
    return found


def _differences(old: Mapping, new: Mapping, prefix: str = "") -> Iterator[tuple[str, dict]]:
    for key in (key for key in old if key in new):
        if isinstance(old[key], dict):
            yield from _differences(old[key], new[key], f"{prefix}{key}.")
        elif old[key] != new[key]:
            yield f"{prefix}{key}", {"a": old[key], "b": new[key]}
