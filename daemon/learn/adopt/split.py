"""Where an adopted model's trunk ends and its head begins."""

from collections.abc import Sequence

from cueline.daemon.learn.adopt.layer_graph import Call, cuts
from cueline.daemon.learn.networks.freezing import learns
from cueline.store.errors import CuelineError


def split(calls: Sequence[Call], trunk_end: str | None, encoder_end: str | None) -> tuple[int, int]:
    """The number of calls before the encoder, and before the head."""
    places = cuts(calls)
    weighted = [index for index, call in enumerate(calls) if learns(call.operation)]
    if not weighted:
        raise CuelineError("The model has no weights to adapt.")
    head = _after(encoder_end, calls, places) or max(p for p in places if p <= weighted[-1])
    trunk = _after(trunk_end, calls, places)
    if trunk is None:
        trunk = _trunk(calls, [p for p in places if p <= min(head, weighted[0])])
    if max(trunk, head) > weighted[-1] or trunk > head:
        raise CuelineError(
            "The trunk must end before the encoder does, and both before the last layer with "
            f"weights, {calls[weighted[-1]].operation.name!r}."
        )
    return trunk, head


def _trunk(calls: Sequence[Call], places: list[int]) -> int:
    """The trunk is the preprocessing, but the cue head needs an image, not its flattened pixels."""
    rank = len(calls[0].inputs[0].shape)
    return max(p for p in places if len(calls[p].inputs[0].shape) == rank)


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
