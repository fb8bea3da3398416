"""Domains by name, and which of them a version trained."""

import math

from cueline.daemon.ops.project import Project
from cueline.daemon.stream import unix
from cueline.daemon.stream.axis import spell
from cueline.store.errors import NotFoundError
from cueline.store.records import Version
from cueline.store.store import Store


def named_domain(project: Project, name: float | str) -> float:
    """The domain with this centre or, where contexts are times, the one containing this time."""
    axis, spec, data = project.axis, project.spec, project.settings.data
    try:
        centre = float(name)
    except ValueError:
        from cueline.daemon.stream.files import decode_contexts  # The readers are slow to import.

        return float(axis.domain(decode_contexts([str(name)], spec, data)[0]))
    if centre >= unix.FIRST:
        from cueline.daemon.stream.files import decode_unix_time

        if (moment := decode_unix_time(centre, spec, data)) is not None:
            return float(axis.domain(moment))
    if not math.isfinite(centre) or abs(centre) > (axis.period or math.inf):
        raise NotFoundError(f"{spell(centre)} is not a domain's name.")
    if abs(axis.offset(centre, domain := float(axis.domain(centre)))) > 1e-3 * axis.width:
        raise NotFoundError(
            f"{spell(centre)} is not a domain's name; it lies in domain {axis.name(domain)}."
        )
    return domain


def trained_by(store: Store, version: Version) -> set[float]:
    """The domains that the version trained. Only version 1 and `teach` can train several."""
    if version.domain is not None:
        return {version.domain}
    before = store.versions.manifest(version.parent).domains if version.parent else {}
    return {
        centre
        for centre, now in store.versions.manifest(version.id).domains.items()
        if not now.borrowed and (centre not in before or before[centre].memory != now.memory)
    }
