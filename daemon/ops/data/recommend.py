"""Approach selection (Schutera 2023, section 2.3): which method and domain width fit a shift."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cueline.daemon.stream.bridge_plan import can_translate
from cueline.store.manifest import Spec

_MAX_DOMAINS = 24


@dataclass(frozen=True)
class Findings:
    shift: str
    spec: Spec
    extent: float
    """The period, or the range of all contexts."""
    stretches: list[dict[str, Any]]
    jumps: list[float]
    """How far each lies from the source."""
    is_light: bool
    """Whether the samples beyond a jump look like known ones, but for their light."""


def recommend(findings: Findings) -> dict[str, Any]:
    method, advice = _method(findings)
    return {"method": method, "domain_width": _width(findings), "advice": advice}


def _method(findings: Findings) -> tuple[str, str]:
    spec = findings.spec
    if findings.shift == "none":
        return "none", "Nothing needs adapting. The daemon would make no version from these."
    if findings.shift == "continuous":
        return "coss", "COSS can follow this. Use iada-sdm only if the source may not be kept."
    if not can_translate(spec):
        return "teach", "Only images can be translated, so label a few and use `cueline teach`."
    if not findings.is_light:
        return "teach", (
            "More than the light has changed, so `cueline bridge` is likely to refuse. "
            "Label a few samples from beyond the jump, and use `cueline teach`."
        )
    method = "ssup" if spec.source_size else "shalfs"
    return (
        method,
        f"`cueline bridge` can try to cross the jump with {method}. COSS then carries on.",
    )


def _width(findings: Findings) -> float:
    """About half the context that it takes to show a shift, or the way to the first jump."""
    period, stretches = findings.spec.period, findings.stretches
    if not findings.extent:
        return findings.spec.domain_width
    shifted = (s["from_source"] for s in stretches if s["shifted"])
    width = min(
        [findings.extent / 4, *(way / 2 for way in shifted if findings.shift == "continuous")]
    )
    width = max(min([width, *findings.jumps]), findings.extent / _MAX_DOMAINS)
    if period:
        counts = np.array([1, 2, 3, 4, 6, 8, 12, 18, 24, 36, 48, 72, 120, 180, 360])
        exact = counts[np.round(period / counts, 2) == period / counts]
        widths = period / (exact if len(exact) > 3 else counts)
        return float(widths[np.abs(np.log(widths / width)).argmin()])
    power = 10 ** math.floor(math.log10(width))
    return float(f"{max(power * m for m in (1, 2, 5) if power * m <= width * 1.001):.6g}")
