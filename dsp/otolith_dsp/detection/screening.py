"""Sums tiles roughly but quickly, in 16-bit integers, to find the few worth an exact look."""

import numpy as np

from otolith_dsp.arrays import Floats, Integers, Record
from otolith_dsp.compiling import helper
from otolith_dsp.detection.state import (
    CELL_CAP,
    CELL_MARGIN,
    MAX_TILE_FRAMES,
    ROW_LENGTH,
    WIDEST_TILE,
)

EIGHTHS = 8
_VECTOR = 64
_ZERO_ROW = MAX_TILE_FRAMES * ROW_LENGTH


@helper
def row_start(tile: Record, frame: int, age: int) -> int:
    """Where an earlier frame's cells start, for the tile that is centred on the first bin."""
    return int((frame - age) % MAX_TILE_FRAMES * ROW_LENGTH + CELL_MARGIN + tile.shifts[age])


@helper
def _padded_bins(level: Record) -> int:
    """Rows end in zeros, so a whole number of vectors can be summed."""
    return int((level.high_bin - level.low_bin + _VECTOR - 1) // _VECTOR * _VECTOR)


@helper
def pair_up(level: Record, first: int, last: int) -> None:
    cells, above, pairs = level.cells[first:last], level.cells[first + 1 :], level.pairs[first:]
    cap = np.float32(CELL_CAP)
    for index in range(len(cells)):
        pair = (cells[index] if cells[index] < cap else cap) + (
            above[index] if above[index] < cap else cap
        )
        pairs[index] = np.int32(pair * np.float32(EIGHTHS) + np.float32(0.5))


@helper
def keep_frame(stream: Record, level: Record, frame: int, power: Floats, threshold: float) -> bool:
    """Store a frame's cells. True if any is above the threshold."""
    first = frame % MAX_TILE_FRAMES * ROW_LENGTH + CELL_MARGIN
    cells, is_clear = level.cells[first:], np.int32(0)
    for index in range(len(power)):
        cells[index] = power[index]
        is_clear |= np.int32(power[index] > threshold)
    padded = _padded_bins(level)
    pair_up(level, first, first + padded)
    for row in range(2):
        beyond = stream.tile_sums[row][padded:]
        for index in range(WIDEST_TILE):
            beyond[index] = 0
    return bool(is_clear)


@helper
def _pair_row(level: Record, tile: Record, frame: int, age: int) -> Integers:
    row: Integers = level.pairs[row_start(tile, frame, age) if age < tile.frames else _ZERO_ROW :]
    return row


@helper
def sum_frames(level: Record, tile: Record, frame: int, sums: Integers) -> int:
    """Sum a tile's pairs along its slope, eight frames a pass, and return the largest sum."""
    largest = np.uint16(0)
    for age in range(0, tile.frames, 8):
        a, b = _pair_row(level, tile, frame, age), _pair_row(level, tile, frame, age + 1)
        c, d = _pair_row(level, tile, frame, age + 2), _pair_row(level, tile, frame, age + 3)
        if tile.frames <= 4:
            for at in range(_padded_bins(level)):
                sums[at] = total = np.uint16(a[at] + b[at] + c[at] + d[at])
                largest = max(largest, total)
            break
        e, f = _pair_row(level, tile, frame, age + 4), _pair_row(level, tile, frame, age + 5)
        g, h = _pair_row(level, tile, frame, age + 6), _pair_row(level, tile, frame, age + 7)
        kept = np.uint16(0xFFFF if age else 0)
        for at in range(_padded_bins(level)):
            eight = a[at] + b[at] + c[at] + d[at] + e[at] + f[at] + g[at] + h[at]
            sums[at] = total = np.uint16((sums[at] & kept) + eight)
            largest = max(largest, total)
    return int(largest)


@helper
def widen(level: Record, sums: Integers, width: int, doubled: Integers) -> int:
    """Sums of tiles twice as wide, and the largest of them."""
    beyond, largest = sums[width:], np.uint16(0)
    for at in range(_padded_bins(level)):
        doubled[at] = total = np.uint16(sums[at] + beyond[at])
        largest = max(largest, total)
    return int(largest)
