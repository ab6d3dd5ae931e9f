"""How much a sound swells and sinks, and how fast. None of it depends on the level."""

import numpy as np
import scipy.fft

from otolith_dsp.arrays import Floats
from otolith_dsp.features.octaves import Octaves
from otolith_dsp.sound import fast_size

# Powers of intensity, each with how far under its peak a band still counts. Loudness grows about
# as the first. Models of fluctuation strength work on the amplitude.
_LOUDNESS, _AMPLITUDE = (0.25, 1e-3), (0.5, 1e-6)
# The ear follows a swell best at this rate.
_BEST_HZ = 4.0
# A band is masked this far under the strongest one.
_MASKED = 1e-4
# Makes a 1 kHz tone, fully modulated at 4 Hz, 1 vacil.
_VACIL = 1.414
# Narrower bands cannot carry a swell, and their own noise would pass for one.
_LOWEST_HZ = 45.0


def modulation_spectra(
    octaves: Octaves, law: tuple[float, float] = _LOUDNESS
) -> tuple[Floats, Floats, Floats]:
    """Rates in hertz, each band's squared depth of modulation at them, and each band's weight.

    The depth is that of the band's loudness, and the weights, which follow it, sum to 1.
    """
    compression, least_share = law
    power = octaves.power[octaves.centres_hz > _LOWEST_HZ]
    peaks = power.max(axis=1, keepdims=True)
    loudness = (power + least_share * peaks + np.finfo(float).tiny) ** compression
    means = loudness.mean(axis=1, keepdims=True)
    size = fast_size(power.shape[1])
    depths = 2 * np.abs(scipy.fft.rfft(loudness / means - 1, size)) ** 2 / (size * power.shape[1])
    audible = (peaks / (peaks + _MASKED * peaks.max() + np.finfo(float).tiny)) ** 2
    weights = (means * audible + np.finfo(float).tiny)[:, 0]
    return np.fft.rfftfreq(size, 1 / octaves.frames_per_s), depths, weights / weights.sum()


def fluctuation_strength(octaves: Octaves) -> float:
    """An estimate in vacil: the depth of swells near 4 Hz, and more where they span more bands."""
    rates_hz, depths, weights = modulation_spectra(octaves, _AMPLITUDE)
    ratio = rates_hz / _BEST_HZ
    heard = 2 * ratio / (1 + ratio**2) / np.sqrt(1 + (ratio / 4) ** 4)
    breadth = 1 / np.sum(weights**2)
    return float(_VACIL * breadth**0.2 * np.sum(weights * np.sqrt((depths * heard**2).sum(axis=1))))
