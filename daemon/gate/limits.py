"""The thresholds that the gate compares its readings with, set by hand on the benchmarks."""

from dataclasses import dataclass
from typing import Self

from cueline.daemon.settings import GateSettings


@dataclass(frozen=True)
class Limits:
    # The operator's settings, under `gate`.
    enabled: bool
    max_ood: float
    max_boundary_density: float
    min_agreement: float

    # Bad inputs.
    min_pixel_spread: float = 0.5
    min_smoothness: float = 0.2
    """As a share of the smoothness of known images."""
    stuck_copies: tuple[int, int] = (12, 30)
    """The limit is the window's size, clipped to this range. The same holds for `dead_run`."""
    dead_run: tuple[int, int] = (3, 20)
    max_radius: float = 4
    """As a multiple of the radius that holds 99 % of the known feature vectors."""
    stray_widths: float = 10
    max_strays: int = 9

    # The out-of-distribution (OOD) score. Its limit is `max_ood` times one of the multipliers.
    min_ambiguity: float = 0.35
    input_discount: float = 1.5
    split_errors: float = 3
    step_multiplier: float = 0.8
    hole_multiplier: float = 0.6
    jump_multiplier: float = 0.3

    # The drift test, in standard deviations.
    weak_drift: float = 1.0
    """Slow drift hides in any one window, so a drift under way needs only this."""
    false_alarms: float = 0.01
    """The limit for a new drift is fitted on the source for this rate, up to `certain_drift`."""
    certain_drift: float = 6.0
    min_samples: int = 20
    """Fewer can neither show that a model fits, nor stand in for a missing source."""
    min_class_samples: int = 5
    pooled_samples: int = 100
    """At least this many skipped samples are tested again with the next window."""
    quiet_windows: int = 2
    """After this many windows without drift, a drift counts as over."""
    same_answers: float = 0.95
    """Two models that agree on this share of a window are interchangeable there."""

    # Checks after training.
    standard_errors: float = 2
    """A difference between two models' estimates counts from this many standard errors on."""
    min_gain: float = 0.01
    """A smaller gain is not worth a version, however certain it is."""
    min_retention: float = 0.5
    bridge_multiplier: float = 1.25
    min_near_agreement: float = 0.85
    min_mix: float = 0.15

    @classmethod
    def of(cls, gate: GateSettings) -> Self:
        return cls(gate.enabled, gate.tolerance, gate.max_crowding, gate.min_agreement)
