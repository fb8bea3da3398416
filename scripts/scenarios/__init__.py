"""The benchmark protocols: what each scenario gives cueline, and what it is scored on."""

from collections.abc import Iterable

from scenarios import digits, masks, photographs, recordings
from scenarios.base import Builder, Scenario, join, take
from scenarios.digits import along, at, glare, kumar, split

__all__ = ["Scenario", "along", "at", "glare", "join", "kumar", "split", "take"]

SCENARIOS: dict[str, Builder] = (
    digits.SCENARIOS | recordings.SCENARIOS | masks.SCENARIOS | photographs.SCENARIOS
)
_GROUPS = {
    "quick": "haze two-classes crops remount skew keystroke occupancy 2cht",
    "photographs": "noise blur haze jpeg tilt sudden two-classes "
    "no-source-noise no-source-blur no-source-haze crops crops-resnet",
    "no-harm": "remount stragglers flicker flicker-resnet unknown occupancy insects",
    "overlap": "ug_2c_2d 2cht",
    "established": "rotate kumar thesis revolutions squash skew bursts garbage shuffled still jump "
    "lights week keystroke coil20 gas elec2 sky dusk",
    "corruptions": " ".join(f"corruptions-{name}" for name in photographs.CORRUPTIONS),
    # These tune nothing: run them only once the defaults are fixed.
    "sealed": " ".join(f"corruptions-{name}" for name in photographs.SEALED_CORRUPTIONS) + " noaa",
}
GROUPS = {group: names.split() for group, names in _GROUPS.items()}


def expanded(names: Iterable[str]) -> list[str]:
    """Each scenario once, with every group replaced by its members."""
    return list(dict.fromkeys(each for name in names for each in GROUPS.get(name, [name])))
