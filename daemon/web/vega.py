"""Drawing a Vega-Lite specification as inline SVG, which needs no script in the browser."""

import re
from typing import Any
from xml.etree import ElementTree

from markupsafe import Markup

from cueline.daemon.text import printable

Chart = dict[str, Any]
WIDTH = 380
"""A chart scales with its column. At this width its text can be read on a phone."""
_TIP = "tip: "
_VERSION = re.compile(r"Version (\d+)\b")
_INK = "currentColor"
_GUIDE = {"labelColor": _INK, "titleColor": _INK, "labelFontSize": 12, "titleFontWeight": "normal"}
_CONFIG = {
    "background": None,
    "view": {"stroke": None},
    "axis": _GUIDE | {"gridColor": _INK, "gridOpacity": 0.15, "labelOverlap": True},
    "legend": _GUIDE | {"orient": "bottom", "title": None, "columns": 2, "labelLimit": 190},
    "text": {"color": _INK, "fontSize": 12},
}


def tip(text: str) -> str:
    """The value of a mark's field `tip`. If it begins with a version, the mark links to that."""
    return _TIP + printable(text)


def layer(mark: str | Chart, rows: list[dict[str, Any]], **encoding: Any) -> Chart:
    tips = {"description": {"field": "tip"}} if rows and "tip" in rows[0] else {}
    return {"mark": mark, "data": {"values": rows}, "encoding": encoding | tips}


def number(field: str, **options: Any) -> Chart:
    return {"field": field, "type": "quantitative", "title": None} | options


def colours(field: str, palette: dict[str, str], **options: Any) -> Chart:
    scale = {"domain": list(palette), "range": list(palette.values())}
    return {"field": field, "type": "nominal", "scale": scale} | options


def chart(title: str, height: int, *layers: Chart, width: int = WIDTH) -> Chart:
    return {"description": title, "width": width, "height": height, "layer": list(layers)}


def svg(specification: Chart, links: bool) -> Markup:
    import vl_convert  # It starts a JavaScript engine, which only pages with charts need.

    text = vl_convert.vegalite_to_svg(specification | {"config": _CONFIG}, allowed_base_urls=[])
    root = ElementTree.fromstring(text)
    for parent in list(root.iter()):
        parent.tag = parent.tag.rpartition("}")[2]
        for index, element in enumerate(parent):
            parent[index] = _with_tip(element, links)
    attributes = {"class": "chart", "role": "group", "aria-label": specification["description"]}
    root.attrib = attributes | {"viewBox": root.attrib["viewBox"]}
    return Markup(ElementTree.tostring(root, "unicode"))


def _with_tip(element: ElementTree.Element, links: bool) -> ElementTree.Element:
    """Vega writes a description as an ARIA label, which no browser shows."""
    label = element.attrib.pop("aria-label", "")
    for name in ("role", "aria-roledescription", "class"):
        element.attrib.pop(name, None)
    if not label.startswith(_TIP):
        return element
    ElementTree.SubElement(element, "title").text = label = label.removeprefix(_TIP)
    if not (links and (version := _VERSION.match(label))):
        return element
    link = ElementTree.Element("a", href=f"version?n={version[1]}")
    link.append(element)
    return link
