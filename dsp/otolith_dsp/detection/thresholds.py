"""The tile shapes of a level, and the threshold that gives each its share of the false alarms.

In whitened Gaussian noise a tile's energy is a weighted sum of chi-squared values, whose weights
are the eigenvalues of its cells' covariance. Its tail follows from a saddlepoint approximation.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from otolith_dsp.arrays import Floats, Records
from otolith_dsp.detection.noise import BIN_WORTH
from otolith_dsp.detection.state import GRAIN, TILE
from otolith_dsp.detection.whitening import frame_window

# Frames, slopes in bins a frame (each is also used downwards), and widths in bins. Summing cells
# costs little sensitivity, so a coarse set of shapes will do.
_SHAPES = (
    (1, (0,), (1, 8, 32)),
    (2, (0,), (4,)),
    (4, (0,), (2, 8, 64)),
    (4, (2, 4), (2,)),
    (8, (0,), (2, 32)),
    (8, (0.5, 1, 1.5, 2, 2.5, 3), (2,)),
    (16, (0,), (2, 16)),
    (16, (0.25, 0.5, 0.75, 1, 1.25), (2,)),
    (32, (0,), (2,)),
)
_LONGEST_TILE_S = 2.0
_PULSE_GRAINS = (2, 4, 8, 32)
# A real sea is full of faint swells, ticks and fading lines, which Gaussian noise is not. Tiles
# of those shapes need this many times the energy, and the false alarms go to long slopes.
_BROAD_MARGIN, _LEVEL_MARGIN, _SHORT_SLOPE_MARGIN, _PULSE_MARGIN = 2.0, 1.4, 1.2, 1.2
# A cell this strong outlines a sound, although it takes several to prove one.
_CLEAR_CELL = 20.0
# Narrow tiles that noise passes this often may extend a patch, but not start one.
_SUPPORT_PROBABILITY = 3e-6
_WIDEST_TRACK = 2
# Neighbouring tests fire together, so there are fewer false events than false tests. Measured in
# Gaussian noise by benchmarks/false_alarms.py.
_TESTS_PER_FALSE_EVENT = 8.0


class Tail(NamedTuple):
    """How rarely noise passes each of some thresholds."""

    thresholds: Floats
    surprises: Floats  # -ln of the probability
    steepness: Floats


_TILT = np.linspace(0.02, 0.99, 160)[:, None]


def _tail(weights: Floats, order: float) -> Tail:
    """The tail of a sum of weights times Gamma(order) values."""
    tilt = _TILT / weights.max()
    tilted = weights / (1 - tilt * weights)
    threshold, variance = order * tilted.sum(axis=1), order * (tilted**2).sum(axis=1)
    exponent = tilt[:, 0] * threshold + order * np.log1p(-tilt * weights).sum(axis=1)
    surprise = exponent + np.log1p(tilt[:, 0] * np.sqrt(2 * np.pi * variance))
    return Tail(threshold, surprise, tilt[:, 0] * threshold)


def _eigenvalues(correlation: Floats, size: int) -> Floats:
    lags = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    padded = np.concatenate([correlation, np.zeros(size)])
    return np.asarray(np.linalg.eigvalsh(padded[lags]).clip(0))


@cache
def _cell_tail(frames: int, width: int, sloping: bool) -> tuple[Tail, float]:
    """The tail of a tile of cells, and how many independent bins it is wide."""
    window = frame_window(256)
    across_bins = np.abs(np.fft.rfft(window**2))[:8] / 128 * (-1.0) ** np.arange(8)
    overlap = np.abs(np.fft.rfft(window[:128] * window[128:], 256)) / 128
    # A cell also overlaps the neighbouring bins of the next frame, which adds to its likeness.
    neighbours = np.arange(width)[:, None] - np.arange(width) + int(sloping)
    likeness = (overlap[np.abs(neighbours).clip(max=127)] ** 2).sum()
    bin_weights = _eigenvalues(across_bins, width)
    next_frame = np.sqrt(likeness / (bin_weights**2).sum())
    weights = np.outer(_eigenvalues(np.array([1, next_frame]), frames), bin_weights).ravel()
    return _tail(weights, 1.0), width**2 / float((bin_weights**2).sum())


def _tile(tail: Tail, probability: float, width: int, independent_bins: float) -> Records:
    tile = np.zeros((), TILE)
    tile["width"], tile["independent_bins"], tile["support_ratio"] = width, independent_bins, 1
    tile["ideal"] = np.interp(-np.log(probability), tail.surprises, tail.thresholds)
    tile["steepness"] = np.interp(-np.log(probability), tail.surprises, tail.steepness)
    return tile


def _margin(frames: int, slope: float, width: int) -> float:
    if not slope:
        return _BROAD_MARGIN if width > _WIDEST_TRACK else _LEVEL_MARGIN
    return _SHORT_SLOPE_MARGIN if frames <= 4 else 1.0


def _cell_tile(frames: int, slope: float, width: int, bins: int, share_per_frame: float) -> Records:
    stride = max(1, frames // 2)
    tests_per_frame = (1 + (bins - width) / max(1, width / 4)) / stride
    tail, own_bins = _cell_tail(frames, width, abs(slope) >= 1)
    crossed_bins = min(own_bins + abs(slope) * (frames - 1) * BIN_WORTH, frames * own_bins)
    tile = _tile(tail, share_per_frame / tests_per_frame, width, crossed_bins)
    tile["frames"], tile["slope"], tile["stride"] = frames, slope, stride
    ages = np.arange(frames)
    tile["shifts"][ages] = np.floor(slope * ((frames - 1) / 2 - ages) + 0.5)
    cells = frames * width
    if cells == 1:
        tile["ideal"] = max(tile["ideal"], _CLEAR_CELL)
        return tile
    tile["ideal"] = cells + (tile["ideal"] - cells) * _margin(frames, slope, width)
    if width <= _WIDEST_TRACK:
        support = np.interp(-np.log(_SUPPORT_PROBABILITY), tail.surprises, tail.thresholds)
        tile["is_narrow"], tile["support_ratio"] = True, min(1.0, support / tile["ideal"])
    return tile


def _pulse_tile(grains: int, passband: Floats, bins: int, share_per_grain: float) -> Records:
    correlation = np.fft.irfft(passband**2)[: len(passband)]
    weights = _eigenvalues(correlation / correlation[0], grains * GRAIN) * 2 / GRAIN
    probability = share_per_grain * max(1, grains / 8)
    tile = _tile(_tail(weights, 0.5), probability, grains, BIN_WORTH * bins)
    tile["ideal"] = grains + (tile["ideal"] - grains) * _PULSE_MARGIN
    return tile


def level_tiles(
    hop: int, rate_hz: float, bins: int, passband: Floats | None, false_alarms_per_s: float
) -> tuple[list[Records], list[Records]]:
    """A level's spectrogram tiles, and its pulse tiles if it has a `passband` to find them in."""
    hop_s = hop / rate_hz
    shapes = [
        (frames, slope, width)
        for frames, slopes, widths in _SHAPES
        for slope in sorted({sign * slope for slope in slopes for sign in (-1, 1)})
        for width in widths
        if frames * hop_s <= _LONGEST_TILE_S and width + abs(slope) * (frames - 1) <= bins
    ]
    # The margins silence the other shapes in Gaussian noise, so only these spend the false alarms.
    spenders = sum(_margin(*shape) == 1 for shape in shapes)
    share_per_s = false_alarms_per_s * _TESTS_PER_FALSE_EVENT / max(spenders, 1)
    return [_cell_tile(*shape, bins, share_per_s * hop_s) for shape in shapes], [
        _pulse_tile(grains, passband, bins, share_per_s * GRAIN / rate_hz)
        for grains in _PULSE_GRAINS
        if passband is not None and 2 * grains * GRAIN <= hop
    ]
