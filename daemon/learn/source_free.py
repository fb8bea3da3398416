"""Source-free adaptation: a window with the model's own labels stands in for a missing source."""

from dataclasses import replace

import numpy as np

from cueline.daemon.gate.margin import boundary_density
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.methods.base import AdaptInput
from cueline.daemon.learn.workspace import Workspace
from cueline.store.manifest import Domain, Manifest


def with_reference(
    workspace: Workspace, frontier: Manifest, place: Domain, given: AdaptInput, ids: np.ndarray
) -> Manifest:
    """Add the window, whose samples are `ids`, to the replay buffer of `place`."""
    strata = np.concatenate([given.replay.strata, given.window.strata])
    buffer = workspace.trimmed(given.buffer.extended(ids, place.centre, strata))
    place = workspace.save(place, buffer, place.state)
    if frontier.spec.source_size or given.buffer.is_source.any():
        return frontier.with_domains(place)  # True labels are a better reference.
    (kept,) = workspace.outputs(place, buffer.id)
    labels = kept.labels.astype(frontier.spec.task_type.label_dtype)
    place = replace(
        place, labelled=workspace.labelled.save((buffer.id, Examples.of(kept.x, labels)))
    )
    # Version 1's domain gets it too. Otherwise it would take the first jump for its reference.
    bare = (domain for domain in frontier.sources if domain.labelled is None)
    shared = (replace(domain, memory=place.memory, labelled=place.labelled) for domain in bare)
    manifest = frontier.with_domains(*shared, place)
    return replace(
        manifest, crowding=boundary_density(workspace.domain_model.observe, kept.x, given.rng)
    )
