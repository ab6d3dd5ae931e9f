"""The tile shapes of a level, and the threshold that gives each its share of the false alarms.

In whitened Gaussian noise a tile's energy is a weighted sum of chi-squared values, whose weights
are the eigenvalues of its cells' covariance. Its tail follows from a saddlepoint approximation.
"""

from functools import cache

import numpy as np

from otolith_dsp.arrays import Floats, Records
from otolith_dsp.detection.state import GRAIN, TILE
from otolith_dsp.detection.whitening import frame_window

# Frames, slopes in bins a frame (each is also used downwards), and widths in bins. Summing cells
# costs little sensitivity, so a coarse set of shapes is within about 1 dB of a complete one.
_SHAPES = (
    (1, (0,), (1, 2, 8, 32, 128)),
    (2, (0,), (2, 4)),
    (4, (0,), (1, 2, 8, 32, 64)),
    (4, (1, 2.5, 4), (2,)),
    (8, (0,), (1, 2, 16, 32)),
    (8, (0.5, 1, 1.5, 2, 2.5, 3), (2,)),
    (16, (0,), (1, 4, 16)),
    (16, (0.25, 0.5, 0.75, 1, 1.25, 1.5), (2,)),
    (32, (0,), (1, 2)),
)
_LONGEST_TILE_S = 2.0
_PULSE_GRAINS = (2, 8, 32)
# Narrow tiles that noise passes this often may extend a patch, but not start one.
_SUPPORT_PROBABILITY = 3e-6
_WIDEST_SUPPORT = 2
# Neighbouring tests fire together, so there are fewer false events than false tests. Measured in
# Gaussian noise by benchmarks/false_alarms.py.
_TESTS_PER_FALSE_EVENT = 4.5

_TILT = np.linspace(0.02, 0.99, 160)[:, None]


def _tail(weights: Floats, order: float) -> tuple[Floats, Floats, Floats]:
    """Thresholds on a sum of weights times Gamma(order), -ln of their tails, and its steepness."""
    tilt = _TILT / weights.max()
    tilted = weights / (1 - tilt * weights)
    threshold, variance = order * tilted.sum(axis=1), order * (tilted**2).sum(axis=1)
    exponent = tilt[:, 0] * threshold + order * np.log1p(-tilt * weights).sum(axis=1)
    surprise = exponent + np.log1p(tilt[:, 0] * np.sqrt(2 * np.pi * variance))
    return threshold, surprise, tilt[:, 0] * threshold


def _eigenvalues(correlation: Floats, size: int) -> Floats:
    lags = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    padded = np.concatenate([correlation, np.zeros(size)])
    return np.asarray(np.linalg.eigvalsh(padded[lags]).clip(0))


@cache
def _cell_tail(
    frames: int, width: int, sloping: bool
) -> tuple[tuple[Floats, Floats, Floats], float]:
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


def _tile(
    tail: tuple[Floats, Floats, Floats], probability: float, supports: bool, **shape: float
) -> Records:
    thresholds, surprises, steepness = tail
    tile = np.zeros((), TILE)
    for name, value in shape.items():
        tile[name] = value
    ages = np.arange(tile["frames"])
    tile["shifts"][ages] = np.floor(tile["slope"] * ((len(ages) - 1) / 2 - ages) + 0.5)
    tile["ideal"] = np.interp(-np.log(probability), surprises, thresholds)
    tile["steepness"] = np.interp(-np.log(probability), surprises, steepness)
    support = np.interp(-np.log(_SUPPORT_PROBABILITY), surprises, thresholds)
    tile["support_ratio"] = min(1.0, support / tile["ideal"]) if supports else 1.0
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
    pulse_widths = [] if passband is None else [g for g in _PULSE_GRAINS if 2 * g * GRAIN <= hop]
    share_per_s = false_alarms_per_s * _TESTS_PER_FALSE_EVENT / (len(shapes) + len(pulse_widths))

    tiles = []
    for frames, slope, width in shapes:
        stride = max(1, frames // (2 if slope else 4))
        tests_per_s = (1 + (bins - width) / max(1, width / 4)) / (stride * hop_s)
        tail, independent_bins = _cell_tail(frames, width, abs(slope) >= 1)
        independent_bins = min(
            independent_bins + abs(slope) * (frames - 1) * 0.7, frames * independent_bins
        )
        tiles.append(
            _tile(
                tail,
                share_per_s / tests_per_s,
                width <= _WIDEST_SUPPORT,
                frames=frames,
                width=width,
                slope=slope,
                stride=stride,
                independent_bins=independent_bins,
            )
        )
    pulse_tiles = []
    for width in pulse_widths:
        assert passband is not None
        correlation = np.fft.irfft(passband**2)[:hop]
        weights = _eigenvalues(correlation / correlation[0], width * GRAIN) * 2 / GRAIN
        tests_per_s = rate_hz / GRAIN / max(1, width / 8)
        pulse_tiles.append(
            _tile(
                _tail(weights, 0.5),
                share_per_s / tests_per_s,
                False,
                width=width,
                independent_bins=0.7 * bins,
            )
        )
    return tiles, pulse_tiles
