"""Where an adopted model's trunk ends, and where its head begins."""

import math
from collections.abc import Sequence

from keras import layers

from cueline.daemon.learn.adopt.layer_graph import Call, cuts
from cueline.store.errors import CuelineError

_MAX_WEIGHTS, _MAX_PRODUCTS = 5e6, 3e7
"""Limits on a domain's model: its weights, which every version stores, and its multiplications
for one sample, which a CPU must train in seconds."""


def split(
    calls: Sequence[Call], trunk_end: str | None, encoder_end: str | None, bounded: bool
) -> tuple[int, int]:
    """The number of calls before the encoder, and before the head."""
    places = cuts(calls)
    weighted = [index for index, call in enumerate(calls) if _learns(call)]
    if not weighted:
        raise CuelineError("The model has no weights to adapt.")
    head = _after(encoder_end, calls, places) or max(p for p in places if p <= weighted[-1])
    trunk = _after(trunk_end, calls, places)
    if trunk is None:
        trunk = _trunk(calls, [p for p in places if p <= head], weighted, bounded)
    if max(trunk, head) > weighted[-1] or trunk > head:
        raise CuelineError(
            "The trunk must end before the encoder does, and both before the last layer with "
            f"weights, {calls[weighted[-1]].operation.name!r}."
        )
    return trunk, head


def _trunk(calls: Sequence[Call], places: list[int], weighted: list[int], bounded: bool) -> int:
    """Where the trunk ends: after preprocessing, frozen layers, and what exceeds the limits."""
    trainable = next((i for i in weighted if calls[i].operation.trainable), 0)
    earliest = max(p for p in places if p <= trainable)
    fitting = (p for p in places if p >= earliest and (not bounded or _is_small(calls[p:])))
    first = next(fitting, places[-1])
    last = max(p for p in places if p <= min(i for i in weighted if i >= first))
    if first > weighted[0]:
        return last  # Pooling and the like are computed once too.
    # The cue head does better on an image than on its flattened pixels.
    rank = len(calls[0].inputs[0].shape)
    return max(p for p in places if p <= last and len(calls[p].inputs[0].shape) == rank)


def _after(name: str | None, calls: Sequence[Call], places: list[int]) -> int | None:
    if name is None:
        return None
    named = [i + 1 for i, call in enumerate(calls) if name in (call.operation.name, *call.within)]
    if named and named[-1] in places:
        return named[-1]
    near = sorted(places[1:], key=lambda place: abs(place - (named or [len(calls)])[-1]))
    choices = ", ".join(calls[place - 1].operation.name for place in sorted(near[:8]))
    problem = f"A skip connection passes {name!r}" if named else f"There is no layer {name!r}"
    raise CuelineError(f"{problem}, so the model cannot be split there. Choose from: {choices}.")


def _learns(call: Call) -> bool:
    return bool(call.weights) and not isinstance(call.operation, layers.BatchNormalization)


def _is_small(calls: Sequence[Call]) -> bool:
    weights = products = 0
    for call in filter(_learns, calls):
        size = sum(math.prod(weight.shape) for weight in call.weights)
        weights += size
        products += size * math.prod(getattr(call.outputs, "shape", ())[1:-1])
    return weights <= _MAX_WEIGHTS and products <= _MAX_PRODUCTS
