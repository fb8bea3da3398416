"""Predictions as plain JSON, with class names in place of tensors."""

import orjson

from cueline.daemon.serve.protocol import Reply
from cueline.daemon.serve.router import Prediction
from cueline.store.manifest import Spec


def reply(spec: Spec, version: int, single: bool, prediction: Prediction) -> Reply:
    """One object if the request was for a `single` sample, else a list of them."""
    answers = spec.task_type.answers(vars(prediction), list(map(str, spec.classes)))
    for answer, domain in zip(answers, prediction.domain, strict=True):
        answer.update(domain=domain, version=version)
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    return Reply(orjson.dumps(answers[0] if single else answers, option=options))
