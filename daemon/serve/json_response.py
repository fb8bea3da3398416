"""Predictions as plain JSON, with class names in place of tensors."""

from typing import cast

import numpy as np
import orjson

from cueline.daemon.serve.protocol import Reply
from cueline.daemon.serve.schemas import LabelFields, PredictAnswer
from cueline.store.manifest import Spec


def reply(spec: Spec, version: int, single: bool, arrays: dict[str, np.ndarray]) -> Reply:
    """One object if the request was for a `single` sample, else a list of them."""
    found = answers(spec, version, arrays)
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    return Reply(orjson.dumps(found[0] if single else found, option=options))


def answers(spec: Spec, version: int, arrays: dict[str, np.ndarray]) -> list[PredictAnswer]:
    labels = spec.task_type.answers(arrays, list(map(str, spec.classes)))
    return [
        {**cast(LabelFields, fields), "domain": domain, "version": version, "covered": covered}
        for fields, domain, covered in zip(labels, arrays["domain"], arrays["covered"], strict=True)
    ]
