"""The labelling page. It holds all its samples, and its script shows one at a time."""

import secrets
import string
from collections.abc import Mapping
from typing import Any

import numpy as np

from cueline.daemon.ops.domains import named_domain
from cueline.daemon.ops.labels.ask import choose
from cueline.daemon.ops.labels.originals import original_file, table_columns
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.sample_previews import of_classes
from cueline.daemon.serve.site import Page, PageRequest
from cueline.daemon.stream import labelling
from cueline.daemon.stream.read.imagery.images import as_image, read_upright
from cueline.daemon.stream.read.labels import labels
from cueline.daemon.stream.validate import BadInputError
from cueline.daemon.web import pictures
from cueline.daemon.web.fields import integer, numbers, signature
from cueline.daemon.web.render import render
from cueline.store.errors import CuelineError, NotFoundError
from cueline.store.manifest import Spec

_COUNT, _MAX_COUNT = 40, 200
_KEYS = "1234567890" + string.ascii_lowercase
_EXAMPLES = 3


def answer(project: Project, request: PageRequest) -> Page:
    fields = request.fields
    if not project.spec.task_type.one_label_per_sample:
        raise CuelineError("Masks and boxes are drawn in other tools: see `cueline ask`.")
    if not request.posted:
        domain = named_domain(project, fields["domain"]) if "domain" in fields else None
        count = min(max(integer(fields, "count", _COUNT), 1), _MAX_COUNT)
        return _page(project, request, choose(project, count, domain))
    ids = _stored(project, numbers(fields, "ids"))
    if not request.has_token:
        return _page(project, request, ids, "That is not the token.", 403)
    try:
        _save(project, ids, fields)
    except BadInputError as error:
        return _page(project, request, ids, str(error), 400)
    done = project.store.events.last_of(["labelled"])
    return Page("", 303, f"./?done={done.id}" if done else "./")


def original(project: Project, request: PageRequest) -> Page:
    """An image at the size of its own file, or else as it is stored."""
    ids = _stored(project, [integer(request.fields, "id", 0)])
    if not project.spec.is_image:
        raise NotFoundError("This model's samples are no images.")
    (x,) = project.store.ledger.load(ids).x
    file, bits = original_file(project, int(ids[0]), x), project.spec.layout.bit_depth or 16
    return Page(pictures.jpeg(read_upright(file, bits) if file else as_image(x)))


def _stored(project: Project, given: list[float] | list[int]) -> np.ndarray:
    if 0 < len(given) <= _MAX_COUNT and all(0 < sample < 2**53 for sample in given):
        ids = np.array(given, np.int64)
        if project.store.stream.has(ids):
            return ids
    raise NotFoundError("Those samples are not stored. Open the page again.")


def _save(project: Project, ids: np.ndarray, fields: Mapping[str, str]) -> None:
    store, spec = project.store, _spec(project)
    cells = [fields.get(f"y{sample}", "").strip() for sample in ids]
    given = np.array(list(map(bool, cells)))
    skipped = np.array([f"skip{sample}" in fields for sample in ids]) & ~given
    if not (given | skipped).any():
        raise BadInputError("No sample has a label yet.")
    with store.transaction():
        store.labels.skip(ids[skipped])
        if given.any():
            y = labelling.spelt(store, labels(list(filter(None, cells)), spec.classes), spec)
            labelling.give(store, ids[given], y, signature(fields))


def _page(
    project: Project, request: PageRequest, ids: np.ndarray, problem: str = "", status: int = 200
) -> Page:
    spec, samples, nonce = _spec(project), project.store.ledger.load(ids), secrets.token_urlsafe()
    assert samples.context is not None
    names = list(map(str, spec.classes))
    examples = of_classes(project.store, spec, _EXAMPLES)
    shown = [
        {"id": sample, "context": context, "row": row}
        for sample, context, row in zip(
            ids, samples.context, _rows(project, samples.x), strict=True
        )
    ]
    classes = [
        {"name": name, "key": key} | _examples(project, x)
        for name, key, x in zip(names, _keys(names), examples, strict=True)
    ]
    values: dict[str, Any] = {"request": request, "problem": problem, "nonce": nonce}
    page = render(project, "labelling", samples=shown, classes=classes, **values)
    return Page(page, status, nonce=nonce)


def _spec(project: Project) -> Spec:
    live = project.store.versions.manifest(project.version(None)).spec
    return labelling.with_given_classes(project.store, live)


def _keys(names: list[str]) -> list[str]:
    """A class such as 7 or B has its own character. Otherwise the keys go in order."""
    own = [name.lower() for name in names]
    if len(set(own)) == len(own) and all(len(key) == 1 and key in _KEYS for key in own):
        return own
    return [_KEYS[index : index + 1] for index in range(len(names))]


def _rows(project: Project, x: np.ndarray) -> list[dict[str, Any]]:
    if project.spec.is_image:
        return [{}] * len(x)
    columns = table_columns(project, x)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _examples(project: Project, x: np.ndarray) -> dict[str, Any]:
    if project.spec.is_image:
        return {"pictures": pictures.of(x, _EXAMPLES), "row": {}}
    return {"pictures": [], "row": next(iter(_rows(project, x)), {})}
