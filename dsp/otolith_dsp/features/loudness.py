"""Specific loudness on the ERB scale, after Moore, Glasberg and Baer (1997), for ship noise.

The outer and middle ear are left out, and every auditory filter has the gain that it has above
500 Hz: the ear's 20 to 40 dB of loss below 100 Hz would hide the lines that tell ships apart.
"""

import numpy as np

from otolith_dsp.arrays import Floats

ERB_STEP = 0.1
ERB_NUMBERS = np.linspace(1.5, 23.5, 221)
# Every window is heard at this level, in dB re 20 uPa, so that gain and range change nothing.
# It is far above threshold and far below where the model's compression ends.
LISTENING_LEVEL_DB = 70.0
_SONE_SCALE = 0.047  # for one ear
_COMPRESSION = 0.2
_THRESHOLD_EXCITATION = 2.31
_INTERNAL_EXCITATION = 4.72
_SYMMETRIC_AT_DB = 51.0  # the level per ERB at which a filter's two skirts are alike
_SKIRT_CHANGE_PER_DB = 0.35
_FLATTEST_SKIRT = 0.1


def erb_number_to_hz(number: Floats) -> Floats:
    return np.asarray((10 ** (number / 21.4) - 1) / 0.00437)


def _sharpness(hz: Floats) -> Floats:
    return np.asarray(4 * hz / (24.7 * (1 + 0.00437 * hz)), np.float32)


# The sound is taken in cells a tenth of an ERB wide, as far out as the outer filters reach.
_CELL_NUMBERS = np.linspace(0.5, 25.5, 251)
CELL_EDGES_HZ = erb_number_to_hz(np.append(_CELL_NUMBERS, 25.5 + ERB_STEP) - ERB_STEP / 2)
_CELLS_HZ = erb_number_to_hz(_CELL_NUMBERS)
_CENTRES_HZ = erb_number_to_hz(ERB_NUMBERS)[:, None]
_SHARPNESS_AT_1_KHZ = float(_sharpness(np.array(1000.0)))


def _distances(centres_hz: Floats) -> Floats:
    """From each filter to each cell, in units of the filter's own width."""
    return np.asarray(_sharpness(centres_hz) * np.abs(_CELLS_HZ / centres_hz - 1), np.float32)


def _rounded_exponential(distances: Floats) -> Floats:
    # The cap keeps denormal numbers, which are very slow, out of the sums.
    capped = np.minimum(distances, 40)
    return np.asarray((1 + capped) * np.exp(-capped))


def specific_loudness(intensities: Floats) -> Floats:
    """Sones per ERB for both ears at `ERB_NUMBERS`, from each cell's intensity re (20 uPa)^2."""
    intensities = intensities.astype(np.float32)
    per_erb = np.einsum("ij,j", _rounded_exponential(_distances(_CELLS_HZ[:, None])), intensities)
    excess_db = 10 * np.log10(per_erb + 1e-10) - _SYMMETRIC_AT_DB
    # A loud component reaches further up, into the lower skirts of the filters above it.
    skirts = np.maximum(1 - _SKIRT_CHANGE_PER_DB * excess_db / _SHARPNESS_AT_1_KHZ, _FLATTEST_SKIRT)
    distances = _distances(_CENTRES_HZ) * np.where(_CELLS_HZ < _CENTRES_HZ, skirts, 1)
    excitation = np.einsum("ij,j", _rounded_exponential(distances), intensities)
    heard = (excitation + _INTERNAL_EXCITATION) ** _COMPRESSION - _INTERNAL_EXCITATION**_COMPRESSION
    faint = np.minimum(2 * excitation / (excitation + _THRESHOLD_EXCITATION), 1) ** 1.5
    return np.asarray(2 * _SONE_SCALE * heard * faint)


def at_listening_level(powers: Floats) -> Floats:
    """Cells' powers in any unit, as intensities that sum to `LISTENING_LEVEL_DB`."""
    return np.asarray(powers / (powers.sum() or 1) * 10 ** (LISTENING_LEVEL_DB / 10))
