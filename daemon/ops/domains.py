"""Domains by name, and which of them a version trained."""

from cueline.daemon.ops.project import Project
from cueline.daemon.stream.axis import spell
from cueline.store.errors import NotFoundError
from cueline.store.records import Version
from cueline.store.store import Store


def named_domain(project: Project, name: float) -> float:
    domain = float(project.axis.domain(name))
    if not abs(project.axis.offset(name, domain)) <= 1e-3 * project.axis.width:
        raise NotFoundError(
            f"{spell(name)} is not a domain's name; it lies in domain {spell(domain)}."
        )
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
