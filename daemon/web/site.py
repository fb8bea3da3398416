"""The dashboard's paths. The page code is imported only in the processes that render it."""

from functools import lru_cache, partial
from pathlib import Path

from cueline.daemon.ops.project import Project
from cueline.daemon.serve.site import Page, PageRequest, Site
from cueline.daemon.settings import Settings

PATHS = ("/", "/history", "/version", "/compare", "/map", "/change", "/labelling")
_project = lru_cache(1)(Project)


def dashboard(project: Project) -> Site:
    answer = partial(_answer, project.folder, project.settings)
    return Site((*PATHS, "/original"), ("/change", "/labelling"), answer)


def _answer(folder: Path, settings: Settings, request: PageRequest) -> Page:
    from cueline.daemon.web.pages import answer

    return answer(_project(folder, settings), request)
