"""The projects that one daemon is given."""

from collections.abc import Sequence
from pathlib import Path

from cueline.daemon.config import ConfigError
from cueline.daemon.ops.project import Project

_RESERVED = "v2"


def listed(folders: Sequence[Path]) -> list[Project]:
    """Their settings must be sound and fit together. Their stores are not opened yet."""
    by_name: dict[str, Project] = {}
    for folder in folders:
        project = Project.unchecked(folder / "config.yaml")
        name, first = project.settings.name, next(iter(by_name.values()), project)
        if name in by_name or name == _RESERVED:
            owner = by_name[name].folder if name in by_name else "the protocol's routes"
            raise ConfigError(
                f"The name {name!r} of {project.folder} is taken by {owner}. Give each project "
                "its own, as `name` in its config.yaml."
            )
        if (host := project.settings.serve.host) != first.settings.serve.host:
            raise ConfigError(
                f"{project.folder} has serve.host {host}, but {first.folder} has "
                f"{first.settings.serve.host}. They share one port, so give all the same."
            )
        by_name[name] = project
    return list(by_name.values())
