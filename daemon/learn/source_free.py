"""Standing in for a missing source: a window that is remembered with the model's own labels."""

from dataclasses import replace

import numpy as np

from cueline.daemon.gate.margin import crowding
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.methods.base import AdaptInput
from cueline.daemon.learn.workspace import Workspace
from cueline.store.manifest import Domain, Manifest, Spec

_MIN_SAMPLES, _MIN_OF_A_KIND = 20, 5


def lacks_reference(spec: Spec, given: AdaptInput, drifted: bool) -> bool:
    """A model that came without its source has only the stream to show it each class.

    So has an old version whose memory `gc` took.
    """
    if spec.source_size:
        return not len(given.replay) and "generator" not in given.state
    had, new = (
        np.bincount(seen.strata, minlength=len(spec.classes)) >= _MIN_OF_A_KIND
        for seen in (given.replay, given.window)
    )
    return len(given.replay) < _MIN_SAMPLES or (not drifted and bool((new & ~had).any()))


def with_reference(
    workspace: Workspace, frontier: Manifest, place: Domain, given: AdaptInput, ids: np.ndarray
) -> Manifest:
    """`place` remembers the window, whose samples are `ids`. Nothing is trained."""
    strata = np.concatenate([given.replay.strata, given.window.strata])
    memory = workspace.trimmed(given.memory.extended(ids, place.centre, strata))
    place = workspace.save(place, memory, place.state)
    if frontier.spec.source_size or given.memory.is_source.any():
        return frontier.with_domains(place)  # True labels anchor it better than the model's would.
    (kept,) = workspace.look(place, memory.id)
    labels = kept.labels.astype(np.uint8) if kept.labels.ndim > 1 else kept.labels
    place = replace(
        place, labelled=workspace.labelled.save((memory.id, Examples.of(kept.x, labels)))
    )
    # Version 1's own domain shares the reference, or it would take any jump for another.
    bare = (domain for domain in frontier.sources if domain.labelled is None)
    shared = (replace(domain, memory=place.memory, labelled=place.labelled) for domain in bare)
    manifest = frontier.with_domains(*shared, place)
    if frontier.spec.is_image:
        return manifest
    return replace(manifest, crowding=crowding(workspace.domain_model.observe, kept.x, given.rng))
