"""Which parts belong to one sound."""

import numpy as np

from otolith_dsp.arrays import Record
from otolith_dsp.compiling import helper
from otolith_dsp.detection.parts import FAINT_PEAK
from otolith_dsp.detection.state import ISLAND, PATCH, PULSES

# Bands this close, as a ratio, touch.
_TOUCHING_RATIO = 1.12
# Parts of one impulse may be this far apart, where its spectrum dips into the noise.
_NEAR_RATIO = 2.5
# The pieces of a faint sound may lie this far apart.
_FAINT_GAP_S = 0.25
# Splatter, distortion and aliases are at least this much weaker than the sound that made them.
_GHOST_RATIO = 1e5
_BROAD_BINS, _BROAD_SHARE = 6.0, 0.15
LOWEST_CLICK_HZ = 1_500.0
_FEW_PULSES = 3
_HIGHEST_HARMONIC = 5
# Neighbouring harmonics from the second up are closer than this ratio.
_NEIGHBOUR_RATIO = 1.55
# The echoes of a click die within this.
_CLICK_TAIL_S = 0.15


@helper
def _is_broad(patch: Record) -> bool:
    """Wide at any one moment, as noise and impulses are and a whistle is not."""
    bins = patch.area * patch.hop / (patch.end - patch.start)
    return bool(bins > max(_BROAD_BINS, _BROAD_SHARE * patch.centre_hz / patch.bin_hz))


@helper
def is_impulsive(part: Record) -> bool:
    if part.kind != PATCH:
        return bool(part.kind == PULSES)
    is_brief = part.time_variance < (0.75 * part.hop) ** 2
    is_wide = np.sqrt(part.variance_hz2) > max(0.1 * part.centre_hz, 1.5 * part.bin_hz)
    # Too little is seen of a faint, high tick to tell how wide it is.
    is_tick = part.peak < FAINT_PEAK and part.centre_hz > LOWEST_CLICK_HZ
    return bool(is_brief and (is_wide or is_tick))


@helper
def _is_alone(impulse: Record) -> bool:
    """Among many pulses, one will coincide with any other sound by chance."""
    return bool(not impulse.in_train and impulse.count <= _FEW_PULSES)


@helper
def bands_touch(part: Record, other: Record) -> bool:
    low_hz, high_hz = max(part.low_hz, other.low_hz), min(part.high_hz, other.high_hz)
    return bool(low_hz <= high_hz * _TOUCHING_RATIO)


@helper
def _are_near(part: Record, other: Record) -> bool:
    return bool(max(part.low_hz, other.low_hz) <= min(part.high_hz, other.high_hz) * _NEAR_RATIO)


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
    """For an impulse and a longer patch that meet in time."""
    touching, near, slack = (
        bands_touch(impulse, patch),
        _are_near(impulse, patch),
        patch.hop + impulse.hop,
    )
    if touching and likeness > 0.5 and _is_broad(patch):
        return True  # one pulsed sound, seen both ways
    is_within = impulse.start >= patch.start - slack and impulse.end <= patch.end + 2 * slack
    spread_hz = 2 * np.sqrt(patch.variance_hz2) + patch.bin_hz
    is_coloured_alike = (
        abs(impulse.centre_hz - patch.centre_hz) + np.sqrt(impulse.variance_hz2) < 2 * spread_hz
    )
    if (
        is_within
        and patch.energy > 3 * impulse.energy
        and near
        and (
            _is_broad(patch)
            or (
                is_coloured_alike
                and impulse.peak < patch.peak
                and impulse.high_hz < 1.5 * patch.high_hz
            )
        )
    ):
        return True  # a crest of a louder sound
    is_short = patch.end - patch.start < max(_CLICK_TAIL_S * rate_hz, 3 * patch.hop)
    if is_short and patch.energy < impulse.peak and (touching or (near and _is_alone(impulse))):
        return True  # its tail
    if not (touching and _is_alone(impulse)):
        return False
    at_an_end = min(abs(impulse.start - patch.start), abs(impulse.end - patch.end)) <= slack
    return bool(_is_broad(patch) or (at_an_end and impulse.energy < 3 * patch.energy))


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
    if likeness > 0.5 and max(part.energy, other.energy) > _GHOST_RATIO * min(
        part.energy, other.energy
    ):
        return True

    impulsive, other_impulsive = is_impulsive(part), is_impulsive(other)
    touching = bands_touch(part, other)
    if impulsive or other_impulsive:
        if overlap < -slack:
            return False
        if impulsive and other_impulsive:
            return touching or (_is_alone(part) and _is_alone(other) and _are_near(part, other))
        impulse, patch = (part, other) if impulsive else (other, part)
        return _impulse_belongs(impulse, patch, likeness, rate_hz)
    # Within a level, clear patches that really touch have already been merged.
    crosses_levels = part.level != other.level or ISLAND in (part.kind, other.kind)
    if touching and (
        min(part.peak, other.peak) < FAINT_PEAK or (crosses_levels and overlap >= -slack)
    ):
        return True
    lower, upper = (part, other) if part.centre_hz < other.centre_hz else (other, part)
    return bool(is_within and _are_harmonics(lower, upper, likeness))
