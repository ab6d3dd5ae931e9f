"""How much a sound swells and sinks, and how fast. None of it depends on the level."""

import numpy as np
import scipy.fft

from otolith_dsp.arrays import Floats
from otolith_dsp.features.octaves import Octaves
from otolith_dsp.sound import fast_size

# Loudness grows about as this power of intensity.
_COMPRESSION = 0.25
# The ear follows a swell best at this rate.
_BEST_HZ = 4.0
# A band is masked this far under its own peak, or under the strongest band's.
_OWN_DEPTH, _MASKED = 1e-3, 1e-4
# Makes a 1 kHz tone, fully modulated at 4 Hz, 1 vacil.
_VACIL = 2.3
# Narrower bands cannot carry a swell, and their own noise would pass for one.
_LOWEST_HZ = 45.0


def modulation_spectra(octaves: Octaves) -> tuple[Floats, Floats, Floats]:
    """Rates in hertz, each band's squared depth of modulation at them, and each band's weight.

    The depth is that of the band's loudness, and the weights, which follow it, sum to 1.
    """
    power = octaves.power[octaves.centres_hz > _LOWEST_HZ]
    peaks = power.max(axis=1, keepdims=True)
    loudness = (power + _OWN_DEPTH * peaks + np.finfo(float).tiny) ** _COMPRESSION
    means = loudness.mean(axis=1, keepdims=True)
    size = fast_size(power.shape[1])
    depths = 2 * np.abs(scipy.fft.rfft(loudness / means - 1, size)) ** 2 / (size * power.shape[1])
    audible = (peaks / (peaks + _MASKED * peaks.max() + np.finfo(float).tiny)) ** 2
    weights = (means * audible + np.finfo(float).tiny)[:, 0]
    return np.fft.rfftfreq(size, 1 / octaves.frames_per_s), depths, weights / weights.sum()


def fluctuation_strength(rates_hz: Floats, depths: Floats, weights: Floats) -> float:
    """An estimate in vacil, from `modulation_spectra`: depth near 4 Hz, more over more bands."""
    ratio = rates_hz / _BEST_HZ
    heard = 2 * ratio / (1 + ratio**2) / np.sqrt(1 + (ratio / 4) ** 4)
    breadth = 1 / np.sum(weights**2)
    return float(_VACIL * breadth**0.2 * np.sum(weights * np.sqrt((depths * heard**2).sum(axis=1))))
