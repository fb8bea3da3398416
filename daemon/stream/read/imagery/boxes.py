"""The checks that every box passes, whichever format it came in."""

import math
from collections.abc import Sequence

from cueline.daemon.stream.validate import BadInputError
from cueline.store.tasks.detection import MAX_BOXES, Annotation

_SLACK_PIXELS, _SLACK_SHARE = 2, 0.01
"""Labelling tools round, so a box may overhang its image by the larger of these."""


def checked(corners: Sequence[float], size: Sequence[int]) -> list[float] | None:
    """Corners in pixels as shares of an image of this height and width. None if it has no area."""
    height, width = size
    left, top, right, bottom = corners
    if not all(map(math.isfinite, corners)) or right < left or bottom < top:
        raise BadInputError("the box has a negative size, or holds something that is no number.")
    across, down = (max(_SLACK_PIXELS, _SLACK_SHARE * side) for side in (width, height))
    if left < -across or top < -down or right > width + across or bottom > height + down:
        raise BadInputError(
            f"the box from ({left:g}, {top:g}) to ({right:g}, {bottom:g}) reaches outside its "
            f"image, which is {width}×{height}. Correct the box."
        )
    sides = (width, height) * 2
    shares = [min(max(value / side, 0), 1) for value, side in zip(corners, sides, strict=True)]
    return shares if shares[2] > shares[0] and shares[3] > shares[1] else None


def limit_count(boxes: Sequence[Annotation]) -> None:
    if len(boxes) > MAX_BOXES:
        raise BadInputError(
            f"the image has {len(boxes):,} boxes, over the limit of {MAX_BOXES}. Cut it into tiles."
        )
