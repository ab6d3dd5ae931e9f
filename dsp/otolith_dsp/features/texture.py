"""The fine structure that 20 slices and six octaves smooth away: pulses, rhythm and harmonics."""

import numpy as np

from otolith_dsp.arrays import Floats

POINTS = 512
_OCTAVE_STARTS = 2 ** np.arange(8)
# Fewer ripples than this are the sound's outline, not a rhythm or a comb of harmonics.
_FEWEST_RIPPLES = 3
_FLOOR = 1e-3
_STEPS = np.arange(POINTS + 1)


def texture(power_in_time: Floats, power_in_frequency: Floats) -> Floats:
    """For each of the two profiles: its ripple in eight octaves, the count and strength of its
    strongest ripple, and two measures of its unevenness. All logarithms; shape (2, 12)."""
    profiles = np.array([_resampled(power_in_time), _resampled(power_in_frequency)])
    # Amplitudes, so that one loud pulse or harmonic does not hide the others.
    amplitudes = np.sqrt(profiles)
    ripples = np.abs(np.fft.rfft(amplitudes, norm="forward")) ** 2
    rhythm = ripples[:, _FEWEST_RIPPLES:]
    out = np.empty((2, 12))
    out[:, :8] = np.add.reduceat(ripples, _OCTAVE_STARTS, axis=1)
    # A mean that the strongest ripple dominates, since an argmax would jump between near equals.
    strong = rhythm**2 + _FLOOR**4
    out[:, 8] = strong @ _STEPS[_FEWEST_RIPPLES : POINTS // 2 + 1] / strong.sum(axis=1)
    out[:, 9] = rhythm.max(axis=1)
    out[:, 10] = ripples[:, 0]
    out[:, 11] = np.einsum("ij,ij->i", profiles, profiles) / POINTS
    return np.log(out + _FLOOR)


def _resampled(power: Floats) -> Floats:
    """The mean of each of POINTS equal stretches, scaled to a mean of 1."""
    if not len(power):
        return np.zeros(POINTS)
    edges = _STEPS * len(power) // POINTS
    means: Floats = np.add.reduceat(power, edges[:-1]) / np.maximum(edges[1:] - edges[:-1], 1)
    return means * (POINTS / (float(means.sum()) or 1.0))
