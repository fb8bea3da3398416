"""Domains by name, and which of them a version trained."""

import math

from cueline.daemon.ops.project import Project
from cueline.daemon.stream.axis import spell
from cueline.store.errors import NotFoundError
from cueline.store.records import Version
from cueline.store.store import Store


def named_domain(project: Project, name: float | str) -> float:
    """By its centre; or where contexts are times, by any time within it."""
    try:
        centre = float(name)
    except ValueError:
        from cueline.daemon.stream.files import decode_contexts  # The readers are slow to import.

        contexts = decode_contexts([str(name)], project.spec, project.settings.data)
        return float(project.axis.domain(contexts[0]))
    domain = float(project.axis.domain(centre)) if math.isfinite(centre) else 0.0
    if (
        not math.isfinite(centre)
        or abs(project.axis.offset(centre, domain)) > 1e-3 * project.axis.width
    ):
        near = f"; it lies in domain {project.axis.name(domain)}" * math.isfinite(centre)
        raise NotFoundError(f"{spell(centre)} is not a domain's name{near}.")
    return domain


def trained_by(store: Store, version: Version) -> set[float]:
    """Only version 1 and `teach` can train several."""
    if version.domain is not None:
        return {version.domain}
    before = store.versions.manifest(version.parent).domains if version.parent else {}
    return {
        centre
        for centre, now in store.versions.manifest(version.id).domains.items()
        if not now.borrowed and (centre not in before or before[centre].memory != now.memory)
    }
