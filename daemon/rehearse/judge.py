"""Rehearse each method on the source with its later labels hidden, and judge which ones suit.

A method suits if it harms in no trial, and there is a reason to trust it: it gains on the source's
own drift, or the classes are clusters of independent samples with a gap between them.
"""

import numpy as np
from threadpoolctl import threadpool_limits

from cueline.daemon.measure.similarity import downsampled
from cueline.daemon.rehearse.players import SelfTraining, Tracking
from cueline.daemon.rehearse.trials import RECORDED, amounts, in_order, later_half, trials
from cueline.store.records import Samples
from cueline.store.rehearsal import Comparison, Rehearsal

_HARM, _ERRORS = 0.01, 2
"""Harm is a loss of over a point that is also beyond two standard errors."""
_FLAWLESS = 0.999
_MAX_TRACKED_COLUMNS = 256
_MAX_DENSITY, _MAX_CORRELATION = 0.8, 0.5
_BLOCKS = 10


def suited(setting: str, rehearsal: Rehearsal | None = None) -> tuple[str, ...]:
    """The methods that may adapt, best first. Under `auto` they are the rehearsal's, or coss."""
    if setting != "auto":
        return (setting,)
    return rehearsal.methods if rehearsal and rehearsal.methods else ("coss",)


def chosen(setting: str, rehearsal: Rehearsal | None = None) -> str:
    return suited(setting, rehearsal)[0]


def rehearse(source: Samples, has_gap: bool, adopted: np.ndarray | None = None) -> Rehearsal | None:
    """`adopted` has an adopted model's labels for the source, which the tracker would replace and
    so must match. Returns None for images, and for too few samples to halve."""
    assert source.y is not None
    if source.x.ndim != 2:
        return None
    rows = in_order(source)
    classes, y = np.unique(source.y[rows], return_inverse=True)
    x, later = downsampled(source.x[rows], source.x[rows]), later_half(y)
    if len(np.unique(y[later])) < 2:
        return None
    streams, start = trials(x, y, np.random.default_rng(0)), (x[~later], y[~later], len(classes))
    with threadpool_limits(1):  # Threads slow these small matrices down, most on a busy machine.
        players: dict[str, SelfTraining | Tracking] = {"coss": SelfTraining(*start)}
        if 0 < amounts(start[0]).sum() <= _MAX_TRACKED_COLUMNS:
            players["tracker"] = Tracking(*start)
        frozen = {
            name: players["coss"].logits(trial.x).argmax(1) for name, trial in streams.items()
        }
        answers = {
            (method, name): np.concatenate(list(player.follow(trial.x)))
            for method, player in players.items()
            for name, trial in streams.items()
        }

    def compared(method: str, name: str, other: np.ndarray) -> list[Comparison]:
        truth, ours = y[streams[name].rows], answers[method, name]
        return compare(method, name, other == truth, ours == truth, truth, streams[name].rows)

    comparisons = [each for key in answers for each in compared(*key, frozen[key[1]])]
    # A network keeps its own training samples off its boundaries, so others must confirm the gap.
    logits = {method: player.logits(x[later]) for method, player in players.items()}
    has_gap = has_gap and min(map(_density_at_boundaries, logits.values())) <= _MAX_DENSITY
    has_gap = has_gap and _tells_classes_apart(frozen[RECORDED], y[later])
    doubt = _doubt(x, y, has_gap)
    suited, verdicts = [], {}
    for method in players:
        own = [each for each in comparisons if each.method == method]
        if method == "tracker" and adopted is not None:
            own += compared(method, RECORDED, np.searchsorted(classes, adopted[rows][later]))
        # A gain counts only if it comes from adapting, and not just from another kind of model.
        on_itself = compared(method, RECORDED, logits[method].argmax(1))[0]
        gains = _is_gain(own[0]) and _is_gain(on_itself) and (has_gap or method == "tracker")
        suits, verdicts[method] = _verdict(own, gains, doubt)
        suited += [method] * suits
    if len(suited) > 1 and not _self_training_leads(comparisons):
        suited.reverse()
    return Rehearsal(int(later.sum()), tuple(comparisons), tuple(suited), verdicts, doubt)


def _verdict(own: list[Comparison], gains: bool, doubt: str | None) -> tuple[bool, str]:
    """Whether a method suits, and why. The first comparison is its accuracy as recorded."""
    if harms := [each for each in own if is_harm(each)]:
        return False, worded(min(harms, key=lambda each: each.gain))
    if gains:
        return True, worded(own[0])
    if doubt:
        return False, f"{worded(own[0])}, which is no clear gain"
    return True, f"{worded(own[0])}, and no trial showed harm"


def _self_training_leads(comparisons: list[Comparison]) -> bool:
    """The tracker wins a tie, since only it can follow classes that come to overlap. Self-training
    assumes less about their shapes, so it leads where even moved classes stay far apart."""
    coss, tracker = (
        np.mean([each.adapted for each in comparisons if each.method == method])
        for method in ("coss", "tracker")
    )
    return bool(coss >= min(tracker + _HARM / 2, _FLAWLESS))


def worded(each: Comparison) -> str:
    return f"{each.metric} {each.trial} went from {each.frozen:.1%} to {each.adapted:.1%}"


def is_harm(each: Comparison) -> bool:
    return -each.gain > max(_HARM, _ERRORS * each.error)


def _is_gain(each: Comparison) -> bool:
    return each.gain > _ERRORS * each.error


def _doubt(x: np.ndarray, labels: np.ndarray, has_gap: bool) -> str | None:
    """Why a method that merely does no harm on the source may yet harm on the stream."""
    if not has_gap:
        return "In the source no gap parts the classes, so a method must show a gain."
    if _serial_correlation(x, labels) > _MAX_CORRELATION:
        return "In the source successive samples are near copies, so a method must show a gain."
    return None


def _density_at_boundaries(logits: np.ndarray) -> float:
    """The share of margins under a third of the median, over the sixth that an even spread has."""
    margins = np.diff(np.sort(logits)[:, -2:])
    return 6 * float((margins <= np.median(margins) / 3).mean())


def _tells_classes_apart(answers: np.ndarray, labels: np.ndarray) -> bool:
    """A class that is mostly taken for another has no boundary of its own, so it shows no gap."""
    recalls = [np.mean(answers[labels == label] == label) for label in np.unique(labels)]
    return bool(np.mean(np.greater(recalls, 0.5)) > 0.5)


def _serial_correlation(x: np.ndarray, labels: np.ndarray) -> float:
    """Of successive samples of a class about its smooth trend, averaged over the columns.

    If it is high, a window shows a small part of each class, which a method would take for drift.
    """
    products, squares = np.zeros((2, x.shape[1]))
    for label in np.unique(labels):
        own = x[labels == label]
        trend = np.vander(np.linspace(-1, 1, len(own)), 4)
        residuals = own - trend @ np.linalg.lstsq(trend, own)[0]
        products += (residuals[1:] * residuals[:-1]).sum(0)
        squares += np.square(residuals).sum(0)
    varies = squares > 1e-6
    return float((products[varies] / squares[varies]).mean()) if varies.any() else 0.0


def compare(
    method: str,
    trial: str,
    before: np.ndarray,
    after: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
) -> list[Comparison]:
    """By accuracy and by balanced accuracy, given which samples were right before and after."""
    counts = np.bincount(labels)
    metrics = {
        "accuracy": np.full(len(labels), 1 / len(labels)),
        "balanced accuracy": 1 / (counts[labels] * np.count_nonzero(counts)),
    }
    found = []
    for metric, weights in metrics.items():
        frozen, adapted = float(weights @ before), float(weights @ after)
        terms = weights * (1.0 * after - before - (adapted - frozen))
        # Copies of one source sample err together, and so may its neighbours in time.
        groups = [rows, _BLOCKS * np.searchsorted(np.sort(rows), rows) // len(rows)]
        error = max(np.linalg.norm(np.bincount(group, terms)) for group in groups)
        found.append(Comparison(method, trial, metric, frozen, adapted, float(error)))
    return found
