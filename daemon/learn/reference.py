"""Standing in for a missing source: a window that is remembered with the model's own labels."""

from dataclasses import replace

import numpy as np

from cueline.daemon.learn.bench import Bench
from cueline.daemon.learn.examples import Examples
from cueline.daemon.learn.ground import crowding
from cueline.daemon.learn.method import Lesson
from cueline.store.manifest import Domain, Manifest, Spec

_LEAST_SAMPLES, _LEAST_OF_A_KIND = 20, 5


def lacks_reference(spec: Spec, lesson: Lesson, drifted: bool) -> bool:
    """A model that came without its source has only the stream to show it each class.

    So has an old version whose memory `gc` took.
    """
    if spec.source_size:
        return not len(lesson.replay) and "generator" not in lesson.state
    had, new = (
        np.bincount(seen.kinds, minlength=len(spec.classes)) >= _LEAST_OF_A_KIND
        for seen in (lesson.replay, lesson.window)
    )
    return len(lesson.replay) < _LEAST_SAMPLES or (not drifted and bool((new & ~had).any()))


def with_reference(
    bench: Bench, frontier: Manifest, place: Domain, lesson: Lesson, ids: np.ndarray
) -> Manifest:
    """`place` remembers the window, whose samples are `ids`. Nothing is trained."""
    kinds = np.concatenate([lesson.replay.kinds, lesson.window.kinds])
    memory = bench.trimmed(lesson.memory.extended(ids, place.centre, kinds))
    place = bench.save(place, memory, place.state)
    if frontier.spec.source_size or lesson.memory.is_source.any():
        return frontier.with_domains(place)  # True labels anchor it better than the model's would.
    (kept,) = bench.look(place, memory.id)
    labels = kept.labels.astype(np.uint8) if kept.labels.ndim > 1 else kept.labels
    place = replace(place, labelled=bench.labelled.save((memory.id, Examples.of(kept.x, labels))))
    # Version 1's own domain shares the reference, or it would take any jump for another.
    bare = (domain for domain in frontier.sources if domain.labelled is None)
    shared = (replace(domain, memory=place.memory, labelled=place.labelled) for domain in bare)
    manifest = frontier.with_domains(*shared, place)
    if frontier.spec.is_image:
        return manifest
    return replace(manifest, crowding=crowding(bench.student.observe, kept.x, lesson.rng))
