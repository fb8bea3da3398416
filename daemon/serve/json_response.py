"""Answers for people: class names, and no tensors."""

from typing import Any

import numpy as np
import orjson

from cueline.daemon.serve.protocol import Reply
from cueline.daemon.serve.router import Prediction
from cueline.store.manifest import Spec


def reply(spec: Spec, version: int, single: bool, prediction: Prediction) -> Reply:
    """One object if the request was for a `single` sample, else a list of them."""
    names = list(map(str, spec.classes))
    answers = []
    for label, chances, domain in zip(*vars(prediction).values(), strict=True):
        answer: dict[str, Any]
        if label.ndim:
            shares = np.bincount(chances.argmax(-1).ravel(), minlength=len(names)) / label.size
            mask = label.tolist() if label.dtype.kind == "U" else label
            answer = {"label": mask, "shares": dict(zip(names, shares, strict=True))}
        else:
            answer = {
                "label": label.item(),
                "probabilities": dict(zip(names, chances, strict=True)),
            }
        answers.append(answer | {"domain": domain, "version": version})
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    return Reply(orjson.dumps(answers[0] if single else answers, option=options))
