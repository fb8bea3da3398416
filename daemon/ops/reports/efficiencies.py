"""The thesis's five efficiencies: the cost of adaptation relative to the source model's."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cueline.daemon.measure.efficiency import ratio, saving
from cueline.daemon.ops.project import Project
from cueline.store.lineage import effective_ancestors
from cueline.store.manifest import Manifest
from cueline.store.records import TAUGHT, State, Version
from cueline.store.store import Store

Formula = Callable[[float, float, float | None], float]


def efficiencies(project: Project, versions: Mapping[int, Version], number: int) -> list[dict]:
    store, limits, source = project.store, project.settings.limits, versions[1]
    first, manifest = store.versions.manifest(1), store.versions.whole_manifest(number)
    steps = [versions[v] for v in effective_ancestors(versions, number) - {1}]
    labels = sum(step.samples for step in steps if step.method in TAUGHT)
    kept = _kept_samples(store, manifest) if steps else 0
    trained = source.seconds if source.method == "source" else None
    sizes = store.inventory.sizes(manifest.serving_blobs() | first.serving_blobs())
    mib = [sum(sizes[key] for key in m.serving_blobs()) / 2**20 for m in (manifest, first)]
    seconds = sum(step.seconds for step in steps)
    ms = [_milliseconds(m, first.timings | manifest.timings) for m in (manifest, first)]
    return [
        _entry("annotation", "labels", saving, labels, source.samples, limits.labels),
        _entry("sample", "samples", saving, kept, source.samples, limits.samples),
        _entry("model", "MiB", ratio, mib[0], mib[1], limits.model_mib),
        _entry("computation", "s", ratio, seconds, trained, limits.training_seconds),
        _entry("run time", "ms", ratio, ms[0], ms[1], limits.sample_ms),
    ]


def _entry(
    name: str,
    unit: str,
    formula: Formula,
    effort: float | None,
    source: float | None,
    limit: float | None,
) -> dict[str, Any]:
    """`at_limit` is the efficiency below which a version cannot be deployed."""
    entry = {"name": name, "unit": unit, "effort": effort, "source": source, "limit": limit}
    return entry | {
        "efficiency": None if effort is None or source is None else formula(effort, source, limit),
        "at_limit": None if limit is None or source is None else formula(limit, source, None),
    }


def _kept_samples(store: Store, manifest: Manifest) -> int:
    """The number of distinct samples in the version's replay buffers and labelled sets."""
    domains = manifest.domains.values()
    keys = {key for domain in domains for key in (domain.memory, domain.labelled) if key}
    ids = [store.blobs.get_arrays(key)["id"] for key in keys]
    if any(domain.labelled is None for domain in domains):
        ids.append(store.ledger.entries(State.SOURCE).id)
    return len(np.unique(np.concatenate(ids)))


def _milliseconds(manifest: Manifest, timings: dict[str, float]) -> float | None:
    """The latency for one sample with a context, in the slowest domain."""
    paths = [
        [manifest.graphs["trunk"], manifest.graphs["model"], *([d.front.graph] if d.front else [])]
        for d in manifest.domains.values()
    ]
    if any(graph not in timings for path in paths for graph in path):
        return None
    return 1e3 * max(sum(timings[graph] for graph in path) for path in paths)
