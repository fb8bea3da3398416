"""Stores with a long history, made by recording small changes to a real one's live version."""

from dataclasses import asdict, fields, replace
from pathlib import Path

import numpy as np

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.metrics import ROUTINGS
from cueline.store.records import Draft, Provenance


def lengthen(folder: Path, versions: int, domains: int | None = None) -> None:
    """Up to so many versions, with as many `domains`, each with weights of its own."""
    store = Project.open(folder / "config.yaml").store
    live = store.versions.live().version
    manifest, probed = store.versions.manifest(live), store.versions.score_table([1], ROUTINGS)[0]
    model = asdict(store.versions.get(live))
    provenance = Provenance(**{field.name: model[field.name] for field in fields(Provenance)})
    last, rng = manifest.domains[max(manifest.domains)], np.random.default_rng(0)
    weights = store.blobs.get_weights(last.model)
    while len(manifest.domains) < (domains or 0):
        own = store.blobs.put_weights([*weights[:-1], weights[-1] + np.float32(rng.random())])
        centre = max(manifest.domains) + manifest.spec.domain_width
        manifest = manifest.with_domains(replace(last, centre=centre, model=own))
    centres = list(manifest.domains)
    with store.transaction():
        for number in range(store.versions.count(), versions):
            readings = {name: rng.random() for name in ("agreement", "confidence", "drift")}
            changes = {"domain": centres[number // 5 % len(centres)], "readings": readings}
            varied = {by: {d: rng.random() for d in probed.tolist()} for by in ROUTINGS}
            move = store.versions.live()
            draft = Draft(manifest, replace(provenance, method="coss", **changes), varied)
            version = store.versions.add(draft, move.version)
            store.versions.move_live(version, move.id, "increment", "daemon")
            store.events.add("increment", f"Version {version} is live.", version)


def own_weights(project: Project, versions: int) -> None:
    """Add so many versions. As in an increment, the first 1.5 million weights change in each."""
    store = project.store
    manifest = store.versions.manifest(store.versions.live().version)
    weights = store.blobs.get_weights(manifest.first.model)
    early = np.searchsorted(np.cumsum([each.size for each in weights]), 1.5e6)
    for _ in range(versions):
        weights[:early] = [each * np.float32(1.001) for each in weights[:early]]
        model = store.blobs.put_weights(weights, manifest.base)
        changed = manifest.with_domains(replace(manifest.first, model=model))
        draft = Draft(changed, Provenance(method="coss", domain=manifest.first.centre), {})
        move = store.versions.live()
        store.versions.move_live(store.versions.add(draft, move.version), move.id, "increment", "")
