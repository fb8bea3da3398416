"""Predictions as plain JSON, with class names in place of tensors."""

from typing import cast

import orjson

from cueline.daemon.serve.protocol import Reply
from cueline.daemon.serve.router import Prediction
from cueline.daemon.serve.schemas import LabelFields, PredictAnswer
from cueline.store.manifest import Spec


def reply(spec: Spec, version: int, single: bool, prediction: Prediction) -> Reply:
    """One object if the request was for a `single` sample, else a list of them."""
    labels = spec.task_type.answers(vars(prediction), list(map(str, spec.classes)))
    answers: list[PredictAnswer] = [
        {**cast(LabelFields, fields), "domain": domain, "version": version, "covered": covered}
        for fields, domain, covered in zip(
            labels, prediction.domain, prediction.covered, strict=True
        )
    ]
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    return Reply(orjson.dumps(answers[0] if single else answers, option=options))
