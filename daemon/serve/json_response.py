"""Predictions as plain JSON, with class names in place of tensors."""

from typing import cast

import numpy as np
import orjson

from cueline.daemon.serve.protocol import Reply
from cueline.daemon.serve.schemas import LabelFields, PredictAnswer
from cueline.store.manifest import Spec


def reply(spec: Spec, version: int, single: bool, arrays: dict[str, np.ndarray]) -> Reply:
    """One object if the request was for a `single` sample, else a list of them."""
    labels = spec.task_type.answers(arrays, list(map(str, spec.classes)))
    answers: list[PredictAnswer] = [
        {**cast(LabelFields, fields), "domain": domain, "version": version, "covered": covered}
        for fields, domain, covered in zip(labels, arrays["domain"], arrays["covered"], strict=True)
    ]
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    return Reply(orjson.dumps(answers[0] if single else answers, option=options))
