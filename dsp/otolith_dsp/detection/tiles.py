"""Tests the energy in tiles of the whitened spectrogram: blocks, bars and sloping lines.

Small tiles go first, and one that passes its threshold claims its cells. Larger tiles then see
only what is left, so a loud sound is boxed by the tightest tiles that hold it.
"""

import numpy as np

from otolith_dsp.arrays import Floats, Record, Records
from otolith_dsp.compiling import helper
from otolith_dsp.detection.parts import absorb, begin_hit, disown, join_events, keep_hit, set_band
from otolith_dsp.detection.state import CELL_MARGIN, MAX_TILE_FRAMES, PATCH, TENTATIVE

# Hits this near each other are one patch.
_GAP_FRAMES = 2
_GAP_BINS = 2
# A sound's energy is this share of the sum of its cells, which overlap.
_CELL_WORTH = 0.5


@helper
def _row(level: Record, tile: Record, frame: int, age: int) -> Floats:
    """An earlier frame's cells, shifted so that index 0 is on the tile that starts at bin 0."""
    shift = int(np.floor(tile.slope * ((tile.frames - 1) / 2 - age) + 0.5))
    cells: Floats = level.cells[(frame - age) % MAX_TILE_FRAMES]
    return cells[CELL_MARGIN + shift :]


@helper
def _add_patch(
    stream: Record, level: Record, parts: Records, hit: Record, low: int, high: int
) -> None:
    """Merge a hit with the patches that were lately seen in the bins around it."""
    since, end = hit.start - _GAP_FRAMES * hit.hop, hit.end
    row = 0
    for index in range(max(0, low - _GAP_BINS - 1), high + _GAP_BINS + 1):
        neighbour = level.owner[index]
        if not neighbour or neighbour == row or level.owner_end[index] < since:
            continue
        if not row:
            row = neighbour
            absorb(parts[row], hit)
        elif join_events(stream, parts, parts[row], parts[neighbour]):
            absorb(parts[row], parts[neighbour])
            disown(level, neighbour, row)
    row = row or keep_hit(stream, parts)
    for index in range(low, high):
        if level.owner[index] == row or end >= level.owner_end[index]:
            level.owner[index], level.owner_end[index] = row, max(end, level.owner_end[index])


@helper
def _take_hit(
    stream: Record, level: Record, parts: Records, tile: Record, frame: int, at: int, width: int
) -> None:
    """Trim a tile to the frames that hold its energy, and add it to the parts."""
    sums = stream.scratch[3]
    total = 0.0
    for age in range(tile.frames):
        cells = _row(level, tile, frame, age)[at : at + width]
        sums[age] = 0
        for cell in cells:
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
        cells = _row(level, tile, frame, age)[at : at + width]
        for index in range(width):
            excess = max(cells[index] - 1.0, 0.0)
            energy, peak = energy + excess, max(peak, excess)
            moment, second_moment = moment + excess * index, second_moment + excess * index * index
            cells[index] = min(cells[index], 1)

    hop = level.hop * level.step
    start, end = (frame - oldest) * hop - hop // 2, (frame - newest) * hop + hop // 2
    middle = (tile.frames - 1) / 2
    first_shift, last_shift = tile.slope * (middle - oldest), tile.slope * (middle - newest)
    low = max(level.low_bin, level.low_bin + at + round(min(first_shift, last_shift)))
    high = min(level.high_bin, level.low_bin + at + width + round(max(first_shift, last_shift)))
    hit = begin_hit(parts, level, PATCH, start, end)
    set_band(hit, (low - 0.5) * level.bin_hz, (high - 0.5) * level.bin_hz)
    hit.energy, hit.peak = energy * _CELL_WORTH, peak
    if not strong:
        hit.state = TENTATIVE
    elif not tile.slope:
        hit.centre_hz = (low + moment / energy) * level.bin_hz
        hit.variance_hz2 = max(second_moment / energy - (moment / energy) ** 2, 0) * level.bin_hz**2
    _add_patch(stream, level, parts, hit, low, high)


@helper
def _sum_frames(level: Record, tile: Record, frame: int, sums: Floats) -> None:
    newest = _row(level, tile, frame, np.int64(0))
    for index in range(len(sums)):
        sums[index] = newest[index]
    for age in range(1, tile.frames):
        cells = _row(level, tile, frame, age)
        for index in range(len(sums)):
            sums[index] += cells[index]


@helper
def search_frame(stream: Record, level: Record, tiles: Records, parts: Records, frame: int) -> None:
    """Test the tiles that end with this frame. Those of one length and slope share their sums."""
    # Rows end in zeros, so a whole number of vectors can be summed.
    padded = (level.high_bin - level.low_bin + 31) // 32 * 32
    sums, spare = stream.scratch[0][:padded], stream.scratch[1][:padded]
    frames, slope, width = 0, 0.0, 1
    for number in range(level.tile_count):
        tile = tiles[number]
        if frame & (tile.stride - 1):
            continue
        if tile.frames != frames or tile.slope != slope:
            frames, slope, width = tile.frames, tile.slope, 1
            _sum_frames(level, tile, frame, sums)
        while width < tile.width:
            beyond = sums[width:]
            for index in range(len(beyond)):
                spare[index] = sums[index] + beyond[index]
            for index in range(len(beyond), padded):
                spare[index] = 0
            sums, spare, width = spare, sums, 2 * width
        least = np.float32(tile.threshold * tile.support_ratio)
        passing = np.int32(0)
        for index in range(padded):
            passing |= np.int32(sums[index] > least)
        at, last = 0, (level.high_bin - level.low_bin - width) if passing else -1
        while at <= last:
            extra = 0
            if sums[at] > least:
                if frames * width == 1 and sums[at] > tile.threshold:
                    while at + extra < last and sums[at + extra + 1] > tile.threshold:
                        extra += 1  # one hit for a whole run of loud cells
                while frames * width > 1 and at < last and sums[at + 1] > sums[at]:
                    at += 1
                _take_hit(stream, level, parts, tile, frame, at, width + extra)
                extra += width // 2
            at += extra + 1
