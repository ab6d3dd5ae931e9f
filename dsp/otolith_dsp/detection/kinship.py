"""Which parts belong to one sound."""

import numpy as np

from otolith_dsp.arrays import Record
from otolith_dsp.compiling import helper
from otolith_dsp.detection.state import PATCH, PULSES

# Bands this close, as a ratio, touch.
_TOUCHING_RATIO = 1.12
# A patch with no cell above this is faint enough to break up, so its pieces may lie further apart.
_FAINT_PEAK = 40.0
_FAINT_GAP_S = 0.25
# Splatter, distortion and aliases are at least this much weaker than the sound that made them.
_GHOST_RATIO = 1e5
_HIGHEST_HARMONIC = 5
# Neighbouring harmonics from the second up are closer than this ratio.
_NEIGHBOUR_RATIO = 1.55
# The echoes of a click die within this.
_CLICK_TAIL_S = 0.15


@helper
def is_broad(part: Record) -> bool:
    """Wide for its frequency and for its level's bins, as noise and impulses are."""
    return bool(np.sqrt(part.variance_hz2) > max(0.1 * part.centre_hz, 1.5 * part.bin_hz))


@helper
def is_impulsive(part: Record) -> bool:
    brief = part.kind == PATCH and part.time_variance < (0.75 * part.hop) ** 2
    return bool(part.kind == PULSES or (brief and is_broad(part)))


@helper
def bands_touch(part: Record, other: Record) -> bool:
    low_hz, high_hz = max(part.low_hz, other.low_hz), min(part.high_hz, other.high_hz)
    return bool(low_hz <= high_hz * _TOUCHING_RATIO)


@helper
def _are_harmonics(lower: Record, upper: Record, likeness: float) -> bool:
    """For patches that sound together; `likeness` is the share of the longer that both last."""
    if likeness > 0.4 and upper.low_hz < _NEIGHBOUR_RATIO * lower.high_hz:
        return True
    ratio = upper.centre_hz / lower.centre_hz
    harmonic = np.floor(ratio + 0.5)
    # A harmonic that is heard for only part of a sweep has its centre elsewhere.
    sweep = np.sqrt(lower.variance_hz2) / lower.centre_hz
    tolerance = 0.015 + 0.5 * lower.bin_hz / lower.centre_hz + 1.5 * sweep * (1.1 - likeness)
    return bool(2 <= harmonic <= _HIGHEST_HARMONIC and abs(ratio / harmonic - 1) < tolerance)


@helper
def _impulse_belongs(impulse: Record, patch: Record, likeness: float, rate_hz: float) -> bool:
    """For an impulse and a longer patch that meet in time and in band."""
    if likeness > 0.5 and is_broad(patch):
        return True  # one pulsed sound, seen both ways
    is_short = patch.end - patch.start < max(_CLICK_TAIL_S * rate_hz, 3 * patch.hop)
    if is_short and patch.energy < impulse.peak:
        return True  # its tail
    if impulse.in_train or impulse.count > 3:
        return False
    slack = patch.hop + impulse.hop
    at_an_end = min(abs(impulse.start - patch.start), abs(impulse.end - patch.end)) <= slack
    return bool(is_broad(patch) or (at_an_end and impulse.energy < 3 * patch.energy))


@helper
def are_one_sound(part: Record, other: Record, both_formed: bool, rate_hz: float) -> bool:
    """`both_formed` says that neither is so young that their lengths cannot be compared."""
    overlap = min(part.end, other.end) - max(part.start, other.start)
    slack = max(part.hop, other.hop)
    if overlap < -max(slack, _FAINT_GAP_S * rate_hz):
        return False
    length, other_length = part.end - part.start, other.end - other.start
    likeness = (overlap + slack) / (max(length, other_length) + slack) if both_formed else 0.0
    is_within = overlap + slack >= 0.8 * min(length, other_length)
    if is_within and max(part.energy, other.energy) > _GHOST_RATIO * min(part.energy, other.energy):
        return bool((length >= other_length - 2 * slack) == (part.energy > other.energy))

    impulsive, other_impulsive = is_impulsive(part), is_impulsive(other)
    touching = bands_touch(part, other)
    if impulsive or other_impulsive:
        if overlap < -slack:
            return False
        if impulsive and other_impulsive:
            return touching
        impulse, patch = (part, other) if impulsive else (other, part)
        return touching and _impulse_belongs(impulse, patch, likeness, rate_hz)
    if touching:
        return bool(overlap >= -slack or min(part.peak, other.peak) < _FAINT_PEAK)
    lower, upper = (part, other) if part.centre_hz < other.centre_hz else (other, part)
    return bool(is_within and _are_harmonics(lower, upper, likeness))
