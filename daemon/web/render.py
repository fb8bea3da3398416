"""The templates, which escape all that they are given."""

from typing import Any

import jinja2

from cueline.daemon.ops import wording
from cueline.daemon.ops.measures import ROUTINGS
from cueline.daemon.ops.project import Project

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("cueline.daemon.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    name: getattr(wording, name)
    for name in ("percent", "signed", "place", "places", "local", "runs", "figure", "pairs")
} | {"thousands": "{:,}".format}
_TEMPLATES.globals |= {
    "span": wording.span,
    "ROUTINGS": ROUTINGS,
    "ROUTED": wording.ROUTED,
    "METRICS": wording.METRICS,
    "MEASURES": wording.MEASURES,
}


def render(project: Project, template: str, static: bool = False, **values: Any) -> str:
    """A `static` page has no links or forms."""
    page = _TEMPLATES.get_template(f"{template}.html")
    return page.render(name=project.settings.name, page=template, static=static, **values)
