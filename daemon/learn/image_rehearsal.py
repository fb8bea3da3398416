"""Which methods suit a model of images, and in which order they are tried."""

import numpy as np

from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.methods.restyle import Restyle
from cueline.daemon.learn.simulation import MIN_LABELLED
from cueline.daemon.learn.training.domain_model import DomainModel
from cueline.daemon.rehearse.judge import compare, is_harm, worded
from cueline.daemon.settings import CossSettings
from cueline.store.manifest import Spec
from cueline.store.records import Samples
from cueline.store.rehearsal import Rehearsal

_TRIAL = "under label propagation"
_SAMPLES = 3_000
_TRUE_LABELS = "it trains on true labels, and each candidate is measured against version 1"
_STATISTICS = "it adapts batch normalisation, and each candidate is measured against version 1"


def rehearse_images(
    model: DomainModel, spec: Spec, source: Samples | None, settings: CossSettings
) -> Rehearsal | None:
    """COSS relies on similar images having the same class. If smoothing the model's labels over
    similar source images makes them worse, its errors would compound on the stream."""
    if spec.task_type.label_format == "boxes":  # However few its labels, COSS would do it harm.
        return Rehearsal(0, (), ("restyle",), {"restyle": _TRUE_LABELS}, None)
    normalises = bool(model.networks.norm_layers)
    if not Restyle.claims(spec) or (len(source) < MIN_LABELLED if source else not normalises):
        return None
    if source is None:
        return Rehearsal(0, (), ("restyle",), {"restyle": _STATISTICS}, None)
    some = source[rows := np.random.default_rng(0).permutation(len(source))[:_SAMPLES]]
    assert some.y is not None
    outputs = model.observe(some.x)
    smoothed = model.task.pseudo_label(outputs, ReplayBuffer.none(), settings).labels
    found = compare("coss", _TRIAL, outputs.labels == some.y, smoothed == some.y, some.y, rows)
    worst = min(found, key=lambda each: each.gain)
    methods = ("restyle", "coss") if normalises else ("coss", "restyle")
    verdicts = {"coss": worded(worst), "restyle": _TRUE_LABELS}
    return Rehearsal(
        len(rows), tuple(found), ("restyle",) if is_harm(worst) else methods, verdicts, None
    )
