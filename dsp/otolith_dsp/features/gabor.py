"""The 63 Gabor wavelet coefficients: six octaves, cut into 32, 16, 8, 4, 2 and 1 cells of time."""

from functools import cache

import numpy as np

from otolith_dsp.arrays import Floats
from otolith_dsp.compiling import kernel

CELLS_PER_OCTAVE = (32, 16, 8, 4, 2, 1)
# Averaging three tunings of each wavelet fills the gaps between the octaves.
TUNINGS = (0.8, 0.9, 1.0)
# In standard deviations of the Gaussian; what lies beyond holds 0.002% of its energy.
REACH = 3.0


def gabor_coefficients(samples: Floats, finest_scale: float) -> Floats:
    """RMS wavelet magnitude in each cell, finest octave first, scaled to unit length. Shape (63,).

    The finest wavelet has a period and a standard deviation of `finest_scale` samples.
    """
    banks = _wavelet_banks(finest_scale)
    margin = banks[-1].shape[1]
    padded = np.zeros(len(samples) + 2 * margin, np.float32)
    padded[margin:-margin] = samples
    coefficients = np.empty(sum(CELLS_PER_OCTAVE), np.float32)
    first = 0
    for octave, (bank, cells) in enumerate(zip(banks, CELLS_PER_OCTAVE, strict=True)):
        row = coefficients[first : first + cells]
        _cell_magnitudes(padded, margin, bank, finest_scale * 2**octave, row)
        first += cells
    return coefficients / (float(coefficients @ coefficients) ** 0.5 or 1.0)


@cache
def _wavelet_banks(finest_scale: float) -> list[Floats]:
    """For each octave, the real parts of the three tunings above their imaginary parts."""
    banks: list[Floats] = []
    for octave in range(len(CELLS_PER_OCTAVE)):
        scale = finest_scale * 2**octave
        reach = int(REACH * scale)
        t = np.arange(-reach, reach + 1) / scale
        wavelets = np.exp(2j * np.pi * np.outer(TUNINGS, t) - t**2 / 2) / np.sqrt(scale)
        banks.append(np.vstack([wavelets.real, wavelets.imag]).astype(np.float32))
    return banks


@kernel
def _cell_magnitudes(padded: Floats, margin: int, bank: Floats, scale: float, out: Floats) -> None:
    """One octave. A magnitude cannot change faster than the Gaussian, so it is taken only once
    a `scale`, which makes every octave cost the same. Six named sums let the loop vectorise."""
    taps = bank.shape[1]
    cell_length = (len(padded) - 2 * margin) / len(out)
    points = int(cell_length / scale) + 1
    step = cell_length / points
    for cell in range(len(out)):
        power0 = power1 = power2 = 0.0
        for point in range(cell * points, (cell + 1) * points):
            # Unsigned, so that numba adds no test for a negative index.
            first = np.uint64(margin - taps // 2 + int((point + 0.5) * step))
            re0 = re1 = re2 = im0 = im1 = im2 = np.float32(0)
            for tap in range(taps):
                sample = padded[first + np.uint64(tap)]
                re0 += sample * bank[0, tap]
                re1 += sample * bank[1, tap]
                re2 += sample * bank[2, tap]
                im0 += sample * bank[3, tap]
                im1 += sample * bank[4, tap]
                im2 += sample * bank[5, tap]
            power0 += float(re0 * re0 + im0 * im0)
            power1 += float(re1 * re1 + im1 * im1)
            power2 += float(re2 * re2 + im2 * im2)
        out[cell] = (np.sqrt(power0) + np.sqrt(power1) + np.sqrt(power2)) / (3 * np.sqrt(points))
