"""Rendering the Jinja templates, with every value escaped."""

import re
from contextvars import ContextVar
from typing import Any

import jinja2
from markupsafe import Markup, escape

from cueline.daemon.ops import formatting
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.health import VERDICTS, worst_level
from cueline.daemon.ops.reports.metrics import ROUTINGS
from cueline.daemon.text import printable
from cueline.daemon.web import vega

HAS_OVERVIEW = ContextVar("has_overview", default=False)
"""Whether the page's project is one of several."""


def _with_code(text: str) -> Markup:
    """Messages put commands between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def _shown(value: object) -> object:
    """HTML escaping keeps bidirectional overrides, so remove them. Markup is already clean."""
    return printable(value) if type(value) is str else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("cueline.daemon.web"),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_FILTERS = "percent signed place places local runs figure pairs estimated points"
_GLOBALS = "span extent beside_limits backing ROUTED METRICS MEASURES BLIND_SPOTS"
_TEMPLATES.filters |= {name: getattr(formatting, name) for name in _FILTERS.split()}
_TEMPLATES.filters |= {"thousands": "{:,}".format, "code": _with_code, "svg": vega.svg}
_TEMPLATES.globals |= {name: getattr(formatting, name) for name in _GLOBALS.split()}
_TEMPLATES.globals |= {"ROUTINGS": ROUTINGS, "VERDICTS": VERDICTS, "worst_level": worst_level}


def render(project: Project, template: str, static: bool = False, **values: Any) -> str:
    """A `static` page has no links or forms."""
    values["can_label"] = project.spec.task_type.one_label_per_sample
    values["has_overview"] = HAS_OVERVIEW.get()
    return render_page(template, name=project.settings.name, static=static, **values)


def render_page(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(page=template, **values)
