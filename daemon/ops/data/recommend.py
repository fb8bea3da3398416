"""Approach selection (Schutera 2023, section 2.3): which method and domain width fit a shift."""

import math

import numpy as np

from cueline.daemon.gate.reasons import HOLD_KINDS, Finding, Reason
from cueline.store.manifest import Spec
from cueline.store.records import HoldKind

_MIN_DOMAINS, _MAX_DOMAINS = 4, 24


def method(
    shift: str, held: float, cause: Finding | None, bridge: str | None, follows: str
) -> tuple[str, str]:
    """The method and the advice. `cause` is why the share `held` would be held, if that stands in
    the way of adapting. `bridge` is the method that could cross the jump, if any could.
    `follows` is the method that would adapt to a gradual drift."""
    if cause is None and shift == "none":
        return "none", "Nothing needs adapting. The daemon would make no version from these."
    if cause is None and follows != "coss":
        name = "The tracker" if follows == "tracker" else "Restyling"
        return follows, f"{name} can follow {1 - held:.0%} of this."
    if cause is None:
        return (
            "coss",
            f"COSS can follow {1 - held:.0%} of this. Use iada-sdm if no source may be kept.",
        )
    why = f"The daemon would hold {held:.0%} of these samples. {cause.message()}"
    if HOLD_KINDS[cause.reason] is HoldKind.GARBAGE or cause.reason is Reason.STRAY:
        return "none", f"{why} Mend the data, and analyze it again."
    if cause.reason is Reason.NO_METHOD:
        return "teach", why
    if bridge:
        return bridge, f"{why} Only the light has changed, so try `cueline bridge` with {bridge}."
    return "teach", f"{why} A bridge is unlikely to help: label a few, and use `cueline teach`."


def domain_width(spec: Spec, extent: float, limits: list[float]) -> float:
    """A round width near the lowest of `limits`. `extent` is the period or the range of context."""
    if not extent:
        return spec.domain_width
    width = max(min([extent / _MIN_DOMAINS, *limits]), extent / _MAX_DOMAINS)
    if period := spec.period:
        counts = np.array([1, 2, 3, 4, 6, 8, 12, 18, 24, 36, 48, 72, 120, 180, 360])
        exact = counts[np.round(period / counts, 2) == period / counts]
        widths = period / (exact if len(exact) > 3 else counts)
        return float(widths[np.abs(np.log(widths / width)).argmin()])
    power = 10 ** math.floor(math.log10(width))
    return float(f"{max(power * m for m in (1, 2, 5) if power * m <= width * 1.001):.6g}")
