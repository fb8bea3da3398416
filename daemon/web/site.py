"""The dashboard's paths. The page code is imported only in the processes that render it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path

from cueline.daemon.ops.project import Project
from cueline.daemon.serve.site import Page, PageRequest, Site
from cueline.daemon.settings import Settings

PATHS = ("/", "/history", "/version", "/compare", "/map", "/change", "/labelling")
_project = lru_cache(1)(Project)

Place = tuple[Path, Settings]


class Sites:
    def __init__(self, projects: Sequence[Project]) -> None:
        self._places = {each.settings.name: (each.folder, each.settings) for each in projects}

    def of(self, name: str) -> Site:
        answer = partial(_answer, self._places[name], len(self._places) > 1)
        return Site((*PATHS, "/original"), ("/change", "/labelling"), answer)

    def overview(self, faults: Mapping[str, str]) -> Site:
        return Site(("/",), (), partial(_overview, list(self._places.values()), faults))


def _answer(place: Place, has_overview: bool, request: PageRequest) -> Page:
    from cueline.daemon.web.pages import answer
    from cueline.daemon.web.render import HAS_OVERVIEW

    with HAS_OVERVIEW.set(has_overview):
        return answer(_project(*place), request)


def _overview(places: list[Place], faults: Mapping[str, str], _request: PageRequest) -> Page:
    from cueline.daemon.web.overview import overview

    return Page(overview((Project(*place) for place in places), faults))
