"""Twenty equal slices of a sound, an autoregressive (AR) model of each, and what follows."""

from dataclasses import dataclass

import numpy as np

from otolith_dsp.arrays import Floats
from otolith_dsp.compiling import kernel

SLICES = 20
AR_ORDER = 11
# White noise 30 dB under the sound's mean power. Without it, the model of a quiet slice or an
# empty band would describe rounding error.
FLOOR_POWER = 1e-3
SPECTRUM_POINTS = 128
# Every line is widened by this fraction of half the sample rate. The model of a pure tone would
# otherwise have a peak too sharp for the points to see, and a weaker harmonic could top it.
LINE_WIDTH = 0.02

_LAG_WINDOW = np.exp(-0.5 * (np.pi * LINE_WIDTH * np.arange(AR_ORDER + 1)) ** 2)
_FREQUENCIES = (np.arange(SPECTRUM_POINTS) + 0.5) / SPECTRUM_POINTS
_COSINES = np.cos(np.pi * np.outer(np.arange(AR_ORDER + 1), _FREQUENCIES))
_SINES = np.sin(np.pi * np.outer(np.arange(AR_ORDER + 1), _FREQUENCIES))
# Legendre's cubics span the same curves as 1, t, t^2, t^3, with coefficients that do not interact.
_CUBIC_FIT = np.linalg.pinv(np.polynomial.legendre.legvander(np.linspace(-1, 1, SLICES), 3)).T


@dataclass(frozen=True)
class Slices:
    """Mean `power` (20,), and `ar` (20, 11) such that x[n] is about sum ar[k-1] x[n-k]."""

    power: Floats
    ar: Floats


def model_slices(samples: Floats) -> Slices:
    """`samples` is float32 of unit power."""
    correlation = np.empty((SLICES, AR_ORDER + 1))
    _autocorrelate(samples, np.empty(len(samples) // SLICES + 1), correlation)
    correlation *= _LAG_WINDOW
    correlation[:, 0] += FLOOR_POWER
    ar = np.empty((SLICES, AR_ORDER))
    _levinson(correlation, ar)
    return Slices(correlation[:, 0], ar)


def cepstra(slices: Slices) -> Floats:
    """The first 11 cepstral coefficients of each slice's model. Shape (20, 11)."""
    out = np.empty_like(slices.ar)
    _cepstra(slices.ar, out)
    return out


def tracks(slices: Slices) -> Floats:
    """Dominant tone, bandwidth, energy and average tone through time. Shape (4, 20).

    Tones and bandwidth (twice the RMS spread) are fractions of half the sample rate, read from
    the AR spectrum. Energy is 0 at the sound's mean power and -1 at 30 dB under it.
    """
    out = np.empty((4, SLICES))
    _tones(slices.ar, _COSINES, _SINES, np.empty((2, SPECTRUM_POINTS)), out)
    out[2] = np.log10(slices.power) / 3
    return out


def cubic_fits(four_tracks: Floats) -> Floats:
    """The least-squares cubic through each track. Shape (4, 4)."""
    fits: Floats = four_tracks @ _CUBIC_FIT
    return fits


@kernel
def _autocorrelate(samples: Floats, tapered: Floats, out: Floats) -> None:
    """Each slice's autocorrelation under a parabolic taper, since a tone's phase at a hard edge
    would sway the model. Lag 0 is the untapered power, so a click at an edge keeps its energy."""
    count, lags = out.shape
    for index in range(count):
        start = index * len(samples) // count
        length = (index + 1) * len(samples) // count - start
        energy = 0.0
        for at in range(length):
            sample = np.float64(samples[np.uint64(start + at)])
            energy += sample * sample
            tapered[at] = sample * (at + 0.5) * (length - at - 0.5)
        for lag in range(lags):
            total = 0.0
            for at in range(length - lag):
                total += tapered[at] * tapered[np.uint64(at + lag)]
            out[index, lag] = total
        scale = energy / (length * out[index, 0]) if energy > 0 else 0.0
        for lag in range(lags):
            out[index, lag] *= scale


@kernel
def _levinson(correlation: Floats, out: Floats) -> None:
    """Solves the Yule-Walker equations of each row, updating the coefficients in pairs in place."""
    for row in range(out.shape[0]):
        error = correlation[row, 0]
        for order in range(out.shape[1]):
            reflection = correlation[row, order + 1]
            for k in range(order):
                reflection -= out[row, k] * correlation[row, order - k]
            reflection /= error
            for k in range((order + 1) // 2):
                near, far = out[row, k], out[row, order - 1 - k]
                out[row, k] = near - reflection * far
                out[row, order - 1 - k] = far - reflection * near
            out[row, order] = reflection
            error *= 1 - reflection * reflection


@kernel
def _cepstra(ar: Floats, out: Floats) -> None:
    """c[n] = a[n] + sum over k < n of (k / n) c[k] a[n-k], counting from 1."""
    for row in range(ar.shape[0]):
        for n in range(ar.shape[1]):
            total = 0.0
            for k in range(n):
                total += (k + 1) * out[row, k] * ar[row, n - 1 - k]
            out[row, n] = ar[row, n] + total / (n + 1)


@kernel
def _tones(ar: Floats, cosines: Floats, sines: Floats, response: Floats, out: Floats) -> None:
    """Rows 0, 1 and 3 of `tracks`: the peak, spread and mean of 1 / |1 - sum a[k] e^(-jwk)|^2."""
    points = cosines.shape[1]
    for row in range(ar.shape[0]):
        for point in range(points):
            response[0, point], response[1, point] = 1.0, 0.0
        for k in range(ar.shape[1]):
            coefficient = ar[row, k]
            for point in range(points):
                response[0, point] -= coefficient * cosines[k + 1, point]
                response[1, point] += coefficient * sines[k + 1, point]
        peak = total = first_moment = second_moment = 0.0
        for point in range(points):
            frequency = (point + 0.5) / points
            power = 1 / (response[0, point] ** 2 + response[1, point] ** 2)
            if power > peak:
                peak, out[0, row] = power, frequency
            total += power
            first_moment += power * frequency
            second_moment += power * frequency * frequency
        mean = first_moment / total
        out[1, row] = 2 * np.sqrt(abs(second_moment / total - mean * mean))
        out[3, row] = mean
