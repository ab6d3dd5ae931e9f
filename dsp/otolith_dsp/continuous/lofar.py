"""A ship's tonal lines (LOFAR): narrow peaks that last, at the pitch at which they were sent."""

from functools import lru_cache

import numpy as np

from otolith_dsp.arrays import Floats
from otolith_dsp.continuous.doppler import Doppler, fit_doppler
from otolith_dsp.continuous.frames import Layout
from otolith_dsp.continuous.noise import around, floor_of, mean_at, middle, vertex

# Four seconds part lines 0.6 Hz apart, and a passing ship's lines stay in a bin for about as long.
_SLICE_FRAMES = 16
_FLOOR_BINS, _FLOOR_BLOCKS = 24, 5
_DEEPEST = 1e-11  # of the strongest bin: below it lies only rounding
_DEVIATIONS = 5.4  # noise gives a line in about one recording of a hundred
_LEAST_RATIO = 1.8  # a lower bump may be a ripple of the channel, however long it lasts
_LASTING_DEVIATIONS = 3.0  # of the median over time, which a call does not raise
_VALLEY_BINS = 8
_WIDTH_SHARE = 0.002  # peaks nearer than this share of their frequency are one unsteady line
MOST_LINES = 20


@lru_cache(maxsize=4)
def _hann(points: int) -> Floats:
    return np.hanning(points + 1)[:-1].astype(np.float32)


def find_lines(layout: Layout, waveform: Floats, loudest_s: float) -> tuple[list[float], Doppler]:
    """The lines in hertz, strongest first, and their shift at times counted from `loudest_s`."""
    rate_hz = layout.waveform_rate_hz
    size = min(len(waveform), round(_SLICE_FRAMES * layout.hop_s * rate_hz))
    count = 1 + round(2 * (len(waveform) - size) / size)
    firsts = np.linspace(0, len(waveform) - size, count).astype(int)
    bin_hz = rate_hz / size
    slices = np.stack([waveform[first : first + size] for first in firsts])
    slices *= _hann(size)
    bins = np.fft.rfft(slices, norm="forward")[:, : int(layout.waveform_top_hz / bin_hz) + 1]
    powers = bins.real**2 + bins.imag**2

    # Each slice counts alike, so that a blast or a knock does not drown the rest.
    levels = middle(powers[:, :: 1 + powers.shape[1] // 512])
    powers /= np.maximum(levels, max(middle(levels), _DEEPEST * powers.max(), 1e-30))[:, None]
    looks = 1 + 0.95 * (len(waveform) - size) / (
        size / 2
    )  # slices that overlap are not independent
    looks = min(looks, count)
    mean = powers.mean(axis=0)
    if not mean.any():
        return [], Doppler()
    floor = np.maximum(floor_of(mean, looks, _FLOOR_BINS, _FLOOR_BLOCKS), _DEEPEST * mean.max())
    powers /= floor
    lowest = int(np.ceil(layout.low_hz / bin_hz))
    powers[:, :lowest] = 1

    times_s = (firsts + size / 2) / rate_hz - loudest_s
    doppler = fit_doppler(powers, bin_hz, times_s)
    if doppler.mach:
        numbers = np.arange(len(floor), dtype=np.float32)
        for row, ratio in zip(powers, doppler.ratio(times_s).tolist(), strict=True):
            row[:] = row.take((numbers * ratio + 0.5).astype(np.intp), mode="clip")
    return (_peaks(powers, floor, looks) * bin_hz).tolist(), doppler


def _peaks(ratios: Floats, floor: Floats, looks: float) -> Floats:
    """The places, in bins, of the clearest lasting peaks, the most powerful first."""
    mean = ratios.mean(axis=0)
    least = max(mean_at(_DEVIATIONS, looks), _LEAST_RATIO)
    places = np.flatnonzero(mean > least)
    near = around(mean, places, _VALLEY_BINS)
    distances = np.abs(np.arange(-_VALLEY_BINS, _VALLEY_BINS + 1))
    own = distances <= np.maximum(_WIDTH_SHARE * places, 1)[:, None]
    valleys = np.maximum(near[:, :_VALLEY_BINS].min(axis=1), near[:, -_VALLEY_BINS:].min(axis=1))
    kept = ((near * own).argmax(axis=1) == _VALLEY_BINS) & (mean[places] > least * valleys)
    # Not on the skirt of a stronger line: there is a dip between the two.
    higher = near > mean[places, None]
    for side in (slice(_VALLEY_BINS - 1, None, -1), slice(_VALLEY_BINS + 1, None)):
        passed = np.logical_or.accumulate(higher[:, side], axis=1)
        dips = np.where(passed, np.inf, near[:, side]).min(axis=1)
        kept &= dips * np.sqrt(least) < mean[places]
    places = places[kept]
    usual = middle(np.maximum(ratios[:, places], 0).T) if len(places) else np.zeros(0)
    places = places[usual > np.log(2) + _LASTING_DEVIATIONS / np.sqrt(looks)]
    places = places[np.argsort(-mean[places])[:MOST_LINES]]
    triples = around(mean, places, 1)
    order = np.argsort(-(triples - 1).sum(axis=1) * floor[places])
    return np.asarray((places + vertex(triples))[order])
