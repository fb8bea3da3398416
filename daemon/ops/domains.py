"""Domains by name, and which of them a version trained."""

import math
from contextlib import suppress

from cueline.daemon.ops.project import Project
from cueline.daemon.stream import unix
from cueline.daemon.stream.axis import spell
from cueline.store.errors import NotFoundError
from cueline.store.records import Version
from cueline.store.store import Store


def named_domain(project: Project, name: float | str) -> float:
    """By its centre; or where contexts are times, by any time within it."""
    axis = project.axis
    if (moment := _moment(project, str(name))) is not None:
        return float(axis.domain(moment))
    if not math.isfinite(centre := float(name)) or abs(centre) > (axis.period or math.inf):
        raise NotFoundError(f"{spell(centre)} is not a domain's name.")
    if abs(axis.offset(centre, domain := float(axis.domain(centre)))) > 1e-3 * axis.width:
        raise NotFoundError(
            f"{spell(centre)} is not a domain's name; it lies in domain {axis.name(domain)}."
        )
    return domain


def _moment(project: Project, text: str) -> float | None:
    """The context of a time, or None for a plain number."""
    number = None
    with suppress(ValueError):
        if not (number := float(text)) >= unix.FIRST:
            return None
    from cueline.daemon.stream import files  # The readers are slow to import.

    if number is None:
        return float(files.decode_contexts([text], project.spec, project.settings.data)[0])
    return files.decode_unix_time(number, project.spec, project.settings.data)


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
