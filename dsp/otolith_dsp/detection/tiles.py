"""Tests the energy in tiles of the whitened spectrogram: blocks, bars and sloping lines.

Small tiles go first, and one that passes its threshold claims its cells. Larger tiles then see
only what is left, so a loud sound is boxed by the tightest tiles that hold it.
"""

import numpy as np

from otolith_dsp.arrays import Floats, Integers, Record, Records
from otolith_dsp.compiling import helper
from otolith_dsp.detection.parts import (
    FAINT_PEAK,
    HIT,
    absorb,
    begin_hit,
    disown,
    join_events,
    keep_hit,
    set_band,
)
from otolith_dsp.detection.state import (
    CELL_MARGIN,
    MAX_TILE_FRAMES,
    PATCH,
    ROW_LENGTH,
    TENTATIVE,
    WIDEST_TILE,
)

# Hits this near each other are one patch.
_GAP_BINS = 2
# A sound's energy is this share of the sum of its cells, which overlap.
_CELL_WORTH = 0.5
_EIGHTHS = 8
# The largest tile, of 256 cells, cannot then overflow 16 bits.
_MOST_EIGHTHS = 255
_VECTOR = 64


@helper
def _row_start(tile: Record, frame: int, age: int) -> int:
    """Where an earlier frame's cells start, for the tile that is centred on the first bin."""
    return int((frame - age) % MAX_TILE_FRAMES * ROW_LENGTH + CELL_MARGIN + tile.shifts[age])


@helper
def _add_patch(
    stream: Record,
    level: Record,
    parts: Records,
    tile: Record,
    frame: int,
    ages: tuple[int, int],
    bins: tuple[int, int],
) -> None:
    """Merge the hit with the patches that were lately seen around its cells."""
    hit = parts[HIT]
    is_strong, row = hit.state != TENTATIVE, 0
    for age in range(*ages):
        low, high = bins[0] + tile.shifts[age], bins[1] + tile.shifts[age]
        for index in range(max(0, low - _GAP_BINS - 1), high + _GAP_BINS + 1):
            neighbour = level.owner[index]
            if (
                not neighbour
                or neighbour == row
                or level.owned_frame[index] < frame - age - level.gap_frames - 1
            ):
                continue
            if not row:
                row = neighbour
                absorb(parts[row], hit)
                continue
            # Only a strong hit shows that two clear sounds are one.
            may_merge = is_strong or min(parts[row].peak, parts[neighbour].peak) < FAINT_PEAK
            if may_merge and join_events(stream, parts, parts[row], parts[neighbour]):
                absorb(parts[row], parts[neighbour])
                disown(level, neighbour, row)
    row = row or keep_hit(stream, parts)
    for age in range(*ages):
        for index in range(max(0, bins[0] + tile.shifts[age]), bins[1] + tile.shifts[age]):
            if frame - age >= level.owned_frame[index] or not level.owner[index]:
                level.owner[index], level.owned_frame[index] = row, frame - age


@helper
def _take_hit(
    stream: Record, level: Record, parts: Records, tile: Record, frame: int, at: int, width: int
) -> None:
    """Trim a tile to the frames that hold its energy, and add it to the parts."""
    sums = stream.scratch[3]
    total = 0.0
    for age in range(tile.frames):
        first = _row_start(tile, frame, age) + at
        sums[age] = 0
        for cell in level.cells[first : first + width]:
            sums[age] += cell
        total += sums[age]
    if total <= tile.threshold * tile.support_ratio:
        return  # a neighbouring tile has just claimed it
    midway = (width + total / tile.frames) / 2
    best, gain, newest, oldest, since = -1.0, 0.0, 0, 0, 0
    for age in range(tile.frames):
        if gain <= 0:
            gain, since = 0.0, age
        gain += sums[age] - midway
        if gain > best:
            best, newest, oldest = gain, since, age
    strong = total > tile.threshold
    energy = peak = moment = second_moment = 1e-9
    for age in range(newest, oldest + 1 if strong else 0):
        first = _row_start(tile, frame, age) + at
        cells, eighths = level.cells[first:], level.eighths[first:]
        for index in range(width):
            excess = max(cells[index] - 1.0, 0.0)
            energy, peak = energy + excess, max(peak, excess)
            moment, second_moment = moment + excess * index, second_moment + excess * index * index
            cells[index], eighths[index] = min(cells[index], 1), min(eighths[index], _EIGHTHS)

    hop = level.hop * level.step
    start, end = (frame - oldest) * hop - hop // 2, (frame - newest) * hop + hop // 2
    oldest_shift, newest_shift = tile.shifts[oldest], tile.shifts[newest]
    low = max(level.low_bin, level.low_bin + at + min(oldest_shift, newest_shift))
    high = min(level.high_bin, level.low_bin + at + width + max(oldest_shift, newest_shift))
    high = max(high, low + 1)
    hit = begin_hit(parts, level, PATCH, start, end)
    set_band(hit, (low - 0.5) * level.bin_hz, (high - 0.5) * level.bin_hz)
    hit.energy, hit.peak = energy * _CELL_WORTH, peak
    hit.area = strong * width * (oldest + 1 - newest)
    if not strong:
        hit.state = TENTATIVE
    elif not tile.slope:
        hit.centre_hz = (low + moment / energy) * level.bin_hz
        hit.variance_hz2 = max(second_moment / energy - (moment / energy) ** 2, 0) * level.bin_hz**2
    bins = level.low_bin + at, level.low_bin + at + width
    _add_patch(stream, level, parts, tile, frame, (newest, oldest + 1), bins)


@helper
def _sum_frames(level: Record, tile: Record, frame: int, sums: Integers) -> None:
    """Four frames a pass, which spares most loads and stores of the sums."""
    for index in range(len(sums)):
        sums[index] = 0
    fours = tile.frames // 4 * 4
    for age in range(0, fours, 4):
        one = level.eighths[_row_start(tile, frame, age) :]
        two = level.eighths[_row_start(tile, frame, age + 1) :]
        three = level.eighths[_row_start(tile, frame, age + 2) :]
        four = level.eighths[_row_start(tile, frame, age + 3) :]
        for index in range(len(sums)):
            sums[index] += one[index] + two[index] + three[index] + four[index]
    for age in range(fours, tile.frames):
        one = level.eighths[_row_start(tile, frame, age) :]
        for index in range(len(sums)):
            sums[index] += one[index]


@helper
def _take_hits(
    stream: Record,
    level: Record,
    parts: Records,
    tile: Record,
    frame: int,
    sums: Integers,
    least: int,
) -> None:
    """Take each local peak of a tile's sums."""
    cells = level.cells[_row_start(tile, frame, np.int64(0)) :]
    is_one_cell = tile.frames * tile.width == 1
    at, last = 0, level.high_bin - level.low_bin - tile.width
    while at <= last:
        if sums[at] >= least:
            width = tile.width
            while is_one_cell and min(cells[at], cells[at + width]) > tile.threshold:
                width += 1  # one hit for a whole run of loud cells
            while not is_one_cell and at < last and sums[at + 1] > sums[at]:
                at += 1
            _take_hit(stream, level, parts, tile, frame, at, width)
            at += width - 1 if is_one_cell else width // 2
        at += 1


@helper
def search_frame(
    stream: Record, level: Record, tiles: Records, parts: Records, frame: int, power: Floats
) -> None:
    """Keep a whitened frame, and test the tiles that end with it."""
    first = frame % MAX_TILE_FRAMES * ROW_LENGTH + CELL_MARGIN
    cells, eighths = level.cells[first:], level.eighths[first:]
    for index in range(len(power)):
        cells[index] = power[index]
        scaled = power[index] * np.float32(_EIGHTHS) + np.float32(0.5)
        eighths[index] = np.int32(
            scaled if scaled < np.float32(_MOST_EIGHTHS) else np.float32(_MOST_EIGHTHS)
        )
    # Rows end in zeros, so a whole number of vectors can be summed.
    padded = (len(power) + _VECTOR - 1) // _VECTOR * _VECTOR
    for index in range(padded, padded + WIDEST_TILE):
        stream.tile_sums[0, np.uint64(index)] = stream.tile_sums[1, np.uint64(index)] = 0
    frames, slope, width, current = 0, 0.0, 1, 0
    for number in range(level.tile_count):
        tile = tiles[number]
        if frame & (tile.stride - 1):
            continue
        if tile.frames != frames or tile.slope != slope:
            frames, slope, width = tile.frames, tile.slope, 1
            _sum_frames(level, tile, frame, stream.tile_sums[current][:padded])
        while width < tile.width:
            narrow, wide = stream.tile_sums[current], stream.tile_sums[1 - current]
            beyond = narrow[width:]
            for index in range(padded):
                wide[index] = narrow[index] + beyond[index]
            width, current = 2 * width, 1 - current
        sums = stream.tile_sums[current][:padded]
        least = min(tile.threshold * tile.support_ratio * _EIGHTHS, _MOST_EIGHTHS * frames * width)
        largest = np.uint16(0)
        for index in range(padded):
            largest = max(largest, sums[index])
        if largest >= int(least):
            _take_hits(stream, level, parts, tile, frame, sums, int(least))
