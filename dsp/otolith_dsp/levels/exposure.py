"""The levels of one sound, from the raw samples in its band. Terms are those of ISO 18405."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.fft

from otolith_dsp.arrays import Complexes, Floats
from otolith_dsp.sound import fast_size

# The SPL is over the time in which this share of the energy arrives, with equal tails left out.
_ENERGY_SHARE = 0.9
# A box ends where its sound is faint, not where it is over. This takes in the rest.
_MARGIN_SHARE, _MARGIN_CYCLES, _LONGEST_MARGIN_S = 0.1, 2.0, 0.03
# A fade of so many cycles of the band's low edge keeps swell and hum out of the band.
_FADE_CYCLES, _FADE_RANGE_S = 6.0, (0.02, 0.5)
# The filter is flat across the band, and falls to nothing over the lesser of these shares.
_SKIRT_OF_BAND, _SKIRT_OF_EDGE = 0.5, 0.25
# That filter rings at an abrupt start, by up to 0.7 dB. One with skirts this wide does not, and
# neither does the raw sound, but both let more noise in. So the peak is the least of the three.
_GENTLE_SKIRT_OF_EDGE = 0.6
# A long sound is filtered in pieces that fit the processor's cache.
_PIECE_FRAMES = 1 << 15
# The energy's arrival is timed in at least so many steps, or by the sample.
_LEAST_STEPS = 1 << 14
# No level needs sound from further outside its box.
REACH_S = _LONGEST_MARGIN_S + _FADE_RANGE_S[1]


class Exposure(NamedTuple):
    """In dB re a sample of 1, and for `sel_db` re that for one second."""

    spl_db: float
    peak_db: float
    sel_db: float


class Window(NamedTuple):
    """What is measured: frames `first` to `end` in a band, with `fade` more on each side."""

    first: int
    end: int
    fade: int
    low_hz: float
    high_hz: float
    rate_hz: float

    @classmethod
    def around(
        cls, start_s: float, end_s: float, low_hz: float, high_hz: float, rate_hz: float
    ) -> "Window":
        cycle_s = 1 / max(low_hz, 1.0)
        margin_s = _MARGIN_SHARE * (end_s - start_s) + _MARGIN_CYCLES * cycle_s
        margin_s = min(margin_s, _LONGEST_MARGIN_S)
        fade_s = min(max(_FADE_CYCLES * cycle_s, _FADE_RANGE_S[0]), _FADE_RANGE_S[1])
        # Rounded, so that a run which began elsewhere takes the same samples.
        first, end = (
            math.ceil(round(at_s * rate_hz, 2)) for at_s in (start_s - margin_s, end_s + margin_s)
        )
        return cls(first, end, round(fade_s * rate_hz), low_hz, high_hz, rate_hz)

    @property
    def skirts_hz(self) -> tuple[float, float]:
        of_band_hz = _SKIRT_OF_BAND * max(self.high_hz - self.low_hz, 1.0)
        return (
            min(of_band_hz, _SKIRT_OF_EDGE * max(self.low_hz, 1.0)),
            min(of_band_hz, _SKIRT_OF_EDGE * max(self.high_hz, 1.0)),
        )


def measure(read: Callable[[int, int], Floats], held: range, window: Window) -> Exposure | None:
    """`read(first, end)` gives a copy of any frames in `held`. None for digital silence."""
    first, end = max(window.first, held.start), min(window.end, held.stop)
    held = range(max(first - window.fade, held.start), min(end + window.fade, held.stop))
    step = max(1, (end - first) // _LEAST_STEPS)
    energies, peak = [np.zeros(1)], 0.0
    for raw, inner, scale in _pieces(read, held, window._replace(first=first, end=end), step):
        spectrum = scipy.fft.rfft(raw, fast_size(len(raw)))
        in_band = _filtered(spectrum, window, *window.skirts_hz)[inner]
        largest = min(_largest(in_band), _largest(raw[inner]))
        if scale * largest > peak and window.high_hz < 2 * window.low_hz:
            skirt_hz = _GENTLE_SKIRT_OF_EDGE * window.low_hz
            largest = min(largest, _largest(_filtered(spectrum, window, skirt_hz, skirt_hz)[inner]))
        peak = max(peak, scale * largest)
        in_band *= in_band
        sums = np.add.reduceat(in_band, np.arange(0, len(in_band), step)) if step > 1 else in_band
        energies.append(scale**2 * sums.astype(np.float64))
    arrived = np.concatenate(energies).cumsum()
    energy = float(arrived[-1])
    if not (energy and peak):
        return None
    tail = (1 - _ENERGY_SHARE) / 2
    from_step, to_step = (_crossing(arrived, share * energy) for share in (tail, 1 - tail))
    return Exposure(
        10 * math.log10(_ENERGY_SHARE * energy / ((to_step - from_step) * step)),
        20 * math.log10(peak),
        10 * math.log10(energy / window.rate_hz),
    )


def _pieces(
    read: Callable[[int, int], Floats], held: range, window: Window, step: int
) -> Iterator[tuple[Floats, slice, float]]:
    """Faded samples without their mean, the part that counts, and what they were divided by."""
    # Where two pieces meet, there must also be room for the filter to ring.
    overlap = window.fade + round(min(2 / min(window.skirts_hz), 1.0) * window.rate_hz)
    length = step * (max(_PIECE_FRAMES, 8 * overlap) // step + 1)
    for first in range(window.first, window.end, length):
        end = min(first + length, window.end)
        outer_first = max(first - overlap, held.start)
        samples = read(outer_first, min(end + overlap, held.stop))
        if not math.isfinite(scale := _largest(samples)):
            scale = _largest(np.nan_to_num(samples, copy=False, posinf=0, neginf=0))
        # Float files can hold numbers whose squares a float32 cannot.
        samples /= np.float32(scale or 1)
        samples -= samples.mean()
        inner = slice(first - outer_first, end - outer_first)
        for outside in (samples[: inner.start], samples[inner.stop :][::-1]):
            count = min(window.fade, len(outside))
            outside[:count] *= _rise(np.arange(0.5, count, dtype=np.float32) / max(count, 1))
        yield samples, inner, scale


def _filtered(whole: Complexes, window: Window, below_hz: float, above_hz: float) -> Floats:
    size = 2 * (len(whole) - 1)
    spectrum, bin_hz = np.zeros_like(whole), window.rate_hz / size
    edges_hz = window.low_hz - below_hz, window.low_hz, window.high_hz, window.high_hz + above_hz
    stop, low, high, top = (min(math.ceil(max(hz, 0) / bin_hz), len(spectrum)) for hz in edges_hz)
    spectrum[stop:top] = whole[stop:top]
    rising_hz, falling_hz = (
        bin_hz * np.arange(*bins, dtype=np.float32) for bins in ((stop, low), (high, top))
    )
    spectrum[stop:low] *= _rise((rising_hz - edges_hz[0]) / below_hz)
    spectrum[high:top] *= _rise((edges_hz[3] - falling_hz) / above_hz)
    filtered: Floats = scipy.fft.irfft(spectrum, size, overwrite_x=True)
    return filtered


def _rise(share: Floats) -> Floats:
    risen: Floats = np.sin(np.pi / 2 * share) ** 2
    return risen


def _largest(samples: Floats) -> float:
    return float(max(samples.max(), -samples.min()))


def _crossing(rising: Floats, value: float) -> float:
    after = int(rising.searchsorted(value))
    return float(after - (rising[after] - value) / (rising[after] - rising[after - 1]))
