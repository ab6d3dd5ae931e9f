"""Which parts belong to one sound."""

import numpy as np

from otolith_dsp.arrays import Record
from otolith_dsp.compiling import helper
from otolith_dsp.detection.parts import BLOW_GAP_S, FAINT_PEAK, is_broad
from otolith_dsp.detection.state import ISLAND, PATCH, PULSES

LOWEST_CLICK_HZ = 1_500.0
# Bands this close, as a ratio, touch.
TOUCHING_RATIO = 1.12
# Parts of one impulse may be this far apart, where its spectrum dips into the noise.
_NEAR_RATIO = 2.5
# A sound with less energy than this may break into pieces, as far apart as the next three allow.
_FAINT_ENERGY = 100.0
_PIECE_GAP_HOPS = 6
_PIECE_GAP_S = (0.2, 0.7)
_PIECE_RATIO = 1.4
# Distortion and aliases are at least this much weaker than the sound that made them.
_GHOST_RATIO = 1e7
# The skirt of a loud impulse, in a neighbouring band, is at least this much weaker.
_SKIRT_RATIO = 30.0
# Further off it is weaker still.
_FAR_SKIRT_RATIO = 300.0
_FAR_RATIO = 30.0
# While the noise estimate absorbs a long sound, it leaves shreds of it for up to this long.
_SHREDS_S = (3.0, 9.7)
FEW_PULSES = 3
_HIGHEST_HARMONIC = 5
# Neighbouring harmonics from the second up are closer than this ratio.
_NEIGHBOUR_RATIO = 1.55
# The echoes of a click die within this.
CLICK_TAIL_S = 0.15


@helper
def band_gap(part: Record, other: Record) -> float:
    """The ratio between the facing edges of two bands; under 1 if they overlap."""
    return float(max(part.low_hz, other.low_hz) / min(part.high_hz, other.high_hz))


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
def is_blow(part: Record) -> bool:
    """One impulse with its echoes, rather than a tone, a train or a long noise."""
    is_compact = part.end - part.start < 3 * part.hop or np.sqrt(part.time_variance) < 3 * part.hop
    return bool(is_compact and not part.in_train and (part.kind == PULSES or is_broad(part)))


@helper
def _is_alone(impulse: Record) -> bool:
    """Among many pulses, one will coincide with any other sound by chance."""
    return bool(not impulse.in_train and impulse.pulses <= FEW_PULSES)


@helper
def _are_one_impulse(louder: Record, weaker: Record, likeness: float, slack: int) -> bool:
    gap = band_gap(louder, weaker)
    starts_together = abs(louder.start - weaker.start) <= slack
    is_one_of_many = louder.pulses > FEW_PULSES and likeness < 0.5 and not starts_together
    if is_one_of_many:
        # It must reach up or down into the run's own band, as a skirt does and a fish does not.
        return bool(gap <= TOUCHING_RATIO and weaker.energy < louder.peak)
    if starts_together and louder.kind == weaker.kind == PULSES and not louder.in_train:
        return bool(gap <= _NEAR_RATIO**2)
    is_skirt = weaker.peak * _SKIRT_RATIO < louder.peak
    is_no_chance = is_skirt or not (louder.in_train or weaker.in_train)
    return bool(gap <= (_NEAR_RATIO if is_no_chance else TOUCHING_RATIO))


@helper
def _impulse_belongs(impulse: Record, patch: Record, likeness: float, rate_hz: float) -> bool:
    """For an impulse and a longer patch that meet in time."""
    gap, slack = band_gap(impulse, patch), patch.hop + impulse.hop
    touching, near = gap <= TOUCHING_RATIO, gap <= _NEAR_RATIO
    is_buzz = impulse.pulses > FEW_PULSES and impulse.energy > patch.energy
    if (touching and likeness > 0.5 and is_broad(patch)) or (
        likeness > 0.8
        and is_buzz
        and (touching or impulse.energy > _FAR_SKIRT_RATIO * patch.energy)
    ):
        return True  # one pulsed sound, seen both ways
    if (
        impulse.centre - patch.centre > max(BLOW_GAP_S * rate_hz, 2 * np.sqrt(patch.time_variance))
        and impulse.peak > patch.peak
        and is_broad(patch)
    ):
        return False  # the next blow, in the echoes of this one
    is_within = impulse.start >= patch.start - slack and impulse.end <= patch.end + 2 * slack
    if is_within and near and patch.energy > 3 * impulse.energy:
        reach_hz = abs(impulse.centre_hz - patch.centre_hz) + np.sqrt(impulse.variance_hz2)
        is_same_colour = reach_hz < 4 * np.sqrt(patch.variance_hz2) + 2 * patch.bin_hz
        is_dim = impulse.peak < patch.peak and impulse.high_hz < 1.5 * patch.high_hz
        if is_broad(patch) or (is_same_colour and is_dim):
            return True  # a crest of a louder sound
    is_short = patch.end - patch.start < max(CLICK_TAIL_S * rate_hz, 3 * patch.hop)
    if is_short and patch.energy < impulse.peak and (touching or (near and _is_alone(impulse))):
        return True  # its tail
    if not (touching and _is_alone(impulse)):
        return False
    at_an_end = min(abs(impulse.start - patch.start), abs(impulse.end - patch.end)) <= slack
    return bool(is_broad(patch) or (at_an_end and impulse.energy < 3 * patch.energy))


@helper
def _are_harmonics(lower: Record, upper: Record, likeness: float) -> bool:
    """For patches that sound together."""
    if likeness > 0.4 and band_gap(lower, upper) < _NEIGHBOUR_RATIO:
        return True
    ratio = upper.centre_hz / lower.centre_hz
    harmonic = np.floor(ratio + 0.5)
    # A harmonic that is heard for only part of a sweep has its centre elsewhere.
    sweep = np.sqrt(lower.variance_hz2) / lower.centre_hz
    tolerance = 0.015 + 0.5 * lower.bin_hz / lower.centre_hz + 1.5 * sweep * (1.1 - likeness)
    return bool(2 <= harmonic <= _HIGHEST_HARMONIC and abs(ratio / harmonic - 1) < tolerance)


@helper
def _are_pieces(louder: Record, weaker: Record) -> bool:
    """Whether a faint patch is a stray piece of its neighbour."""
    is_faint = weaker.energy < _FAINT_ENERGY or min(louder.peak, weaker.peak) < FAINT_PEAK
    are_single = _is_alone(louder) and _is_alone(weaker)
    is_click = is_impulsive(weaker) and weaker.centre_hz > LOWEST_CLICK_HZ
    return bool(
        is_faint and are_single and not is_click and band_gap(louder, weaker) < _PIECE_RATIO
    )


@helper
def _is_shred(louder: Record, weaker: Record, rate_hz: float) -> bool:
    age_s = (weaker.start - louder.start) / rate_hz
    is_going_on = (
        louder.held_end + rate_hz > weaker.start
        and louder.end - louder.start > _SHREDS_S[0] * rate_hz
    )
    is_inside = louder.low_hz / _PIECE_RATIO <= weaker.centre_hz <= louder.high_hz * _PIECE_RATIO
    is_alike = weaker.kind == PATCH or is_broad(louder)
    return bool(
        louder.kind == PATCH
        and is_alike
        and is_going_on
        and is_inside
        and _SHREDS_S[0] < age_s < _SHREDS_S[1]
    )


@helper
def _is_nested(louder: Record, weaker: Record) -> bool:
    """Whether a patch lies in the band of a longer, broad one, where no other sound is audible."""
    is_inside = louder.low_hz <= weaker.centre_hz <= louder.high_hz
    is_shorter = weaker.end - weaker.start <= louder.end - louder.start
    return bool(
        louder.kind == weaker.kind == PATCH and is_inside and is_shorter and is_broad(louder)
    )


@helper
def are_one_sound(part: Record, other: Record, both_formed: bool, rate_hz: float) -> bool:
    """`both_formed` says that neither is so young that their lengths cannot be compared."""
    louder, weaker = (part, other) if part.energy > other.energy else (other, part)
    overlap, slack = (
        min(part.end, other.end) - max(part.start, other.start),
        max(part.hop, other.hop),
    )
    if _is_shred(louder, weaker, rate_hz):
        return True
    if overlap < -slack:
        longest_s = min(max(_PIECE_GAP_HOPS * slack / rate_hz, _PIECE_GAP_S[0]), _PIECE_GAP_S[1])
        return bool(-overlap < longest_s * rate_hz and _are_pieces(louder, weaker))
    length, other_length = part.end - part.start, other.end - other.start
    # The share of the longer one's time for which both sound.
    likeness = (overlap + slack) / (max(length, other_length) + slack) if both_formed else 0.0
    is_wide = (
        louder.kind == PATCH and weaker.kind == PATCH and is_broad(louder) and is_broad(weaker)
    )
    if (
        is_wide
        and 2 * overlap < min(length, other_length)
        and abs(part.centre - other.centre) > BLOW_GAP_S * rate_hz
    ):
        return False  # one blow after another
    if louder.kind == ISLAND or (likeness > 0.5 and louder.energy > _GHOST_RATIO * weaker.energy):
        return True
    is_within = overlap + slack >= 0.8 * min(length, other_length)
    if is_within and _is_nested(louder, weaker):
        return True
    if is_impulsive(louder) and band_gap(part, other) < _FAR_RATIO:
        is_like_it = (
            likeness > 0.5 and is_broad(weaker) and louder.energy > _FAR_SKIRT_RATIO * weaker.energy
        )
        each_pulse = louder.energy / max(louder.pulses, 1)
        if is_like_it or (
            is_impulsive(weaker)
            and each_pulse > _FAR_SKIRT_RATIO * weaker.energy / max(weaker.pulses, 1)
        ):
            return True
    if is_impulsive(louder) and is_impulsive(weaker):
        return _are_one_impulse(louder, weaker, likeness, slack)
    if is_impulsive(louder) or is_impulsive(weaker):
        impulse, patch = (louder, weaker) if is_impulsive(louder) else (weaker, louder)
        return _impulse_belongs(impulse, patch, likeness, rate_hz)
    # Within a level, clear patches that really touch have already been merged.
    if _are_pieces(louder, weaker) or (
        part.level != other.level and band_gap(part, other) <= TOUCHING_RATIO
    ):
        return True
    lower, upper = (part, other) if part.centre_hz < other.centre_hz else (other, part)
    return bool(is_within and _are_harmonics(lower, upper, likeness))
