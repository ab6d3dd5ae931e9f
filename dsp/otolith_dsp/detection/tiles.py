"""Tests the energy in tiles of the whitened spectrogram: blocks, bars and sloping lines.

Small tiles go first, and one that passes its threshold claims its cells. Larger tiles then see
only what is left, so a loud sound is boxed by the tightest tiles that hold it.
"""

import numpy as np

from otolith_dsp.arrays import Floats, Integers, Record, Records
from otolith_dsp.compiling import helper
from otolith_dsp.detection.parts import (
    BLOW_GAP_S,
    FAINT_PEAK,
    HIT,
    NO_PART,
    absorb,
    begin_hit,
    disown,
    is_broad,
    join_events,
    keep_hit,
    set_band,
)
from otolith_dsp.detection.screening import (
    EIGHTHS,
    keep_frame,
    pair_up,
    row_start,
    sum_frames,
    widen,
)
from otolith_dsp.detection.state import (
    CELL_CAP,
    LIVE,
    PATCH,
    TENTATIVE,
)

# Hits this near each other are one patch.
_GAP_BINS = 2
# A sound's energy is this share of the sum of its cells, which overlap.
_CELL_WORTH = 0.5
# A track's flanks lie this many bins either side, clear of its own main lobe.
_FLANK_BINS = (2, 10)

# Beside a patch with a cell this loud, faint hits and long tiles would only blur its edges.
_NEEDS_NO_SUPPORT = 150.0
_LONGEST_BESIDE_LOUD = 4
# Clear cells alone prove a sound once they hold this much energy.
_PROVING_ENERGY = 150.0
# A new blow rises this far above the trough before it, and comes this many of the patch's spreads
# after its centre, which the end of a steady sound never does.
_BLOW_RATIO = 50.0
_DECAY_SPREADS = 2.2

Span = tuple[int, int]


@helper
def _is_new_blow(patch: Record, hit: Record, rate_hz: float) -> bool:
    """Whether a hit is the next strike or shot, rising out of the echoes of the last."""
    trough = min(patch.last_peaks[1], patch.last_peaks[0] if hit.end > patch.end else np.inf)
    has_risen = min(hit.peak, patch.last_peaks[2]) > _BLOW_RATIO * trough
    least_gap = max(BLOW_GAP_S * rate_hz, _DECAY_SPREADS * np.sqrt(patch.time_variance))
    return bool(has_risen and hit.centre - patch.centre > least_gap and is_broad(patch))


@helper
def _add_patch(
    stream: Record,
    level: Record,
    parts: Records,
    tile: Record,
    frame: int,
    ages: Span,
    bins: Span,
    is_strong: bool,
) -> int:
    """Merge the hit with the patches that were lately seen around its cells, and return its row."""
    hit, row = parts[HIT], 0
    is_vague = not is_strong or tile.frames > _LONGEST_BESIDE_LOUD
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
            if _is_new_blow(parts[neighbour], hit, stream.rate_hz):
                disown(level, neighbour, NO_PART)
                continue
            if is_vague and parts[neighbour].peak > _NEEDS_NO_SUPPORT:
                return row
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
    return row


@helper
def _flank_power(level: Record, tile: Record, frame: int, at: int) -> float:
    """The mean cell beside a tile, less what chance may add."""
    total, count = 0.0, 1e-9
    for age in range(tile.frames):
        first = row_start(tile, frame, age) + at
        for distance in range(_FLANK_BINS[0], _FLANK_BINS[1]):
            for cell in (
                level.cells[first - distance],
                level.cells[first + tile.width - 1 + distance],
            ):
                total, count = total + min(cell, CELL_CAP), count + (cell > 0)
    return float(total / count - 0.5 / np.sqrt(count))


@helper
def _loudest_stretch(sums: Floats, midway: float) -> tuple[int, int]:
    """The run of frames with the most energy above `midway`."""
    best, gain, since, stretch = -1.0, 0.0, 0, (0, 1)
    for age in range(len(sums)):
        if gain <= 0:
            gain, since = 0.0, age
        gain += sums[age] - midway
        if gain > best:
            best, stretch = gain, (since, age + 1)
    return stretch


@helper
def _claim(
    level: Record, hit: Record, tile: Record, frame: int, ages: Span, bins: Span, left: float
) -> None:
    """Move the cells' power above `left` into the hit."""
    energy = first_moment = second_moment = 1e-9
    for age in range(*ages):
        first = row_start(tile, frame, age) - level.low_bin
        for index in range(*bins):
            cell, sloped = level.cells[first + index], index + tile.shifts[age] - bins[0]
            excess = max(cell - left, 0.0)
            energy, hit.peak = energy + excess, max(hit.peak, cell)
            hit.energy_squares += (excess * _CELL_WORTH) ** 2
            first_moment += excess * sloped
            second_moment += excess * sloped**2
            level.cells[first + index] = min(cell, left)
        pair_up(level, first + bins[0] - 1, first + bins[1])
    hit.energy = energy * _CELL_WORTH
    hit.centre_hz = (bins[0] + first_moment / energy) * level.bin_hz
    spread = second_moment / energy - (first_moment / energy) ** 2
    hit.variance_hz2 = max(spread, 0.0) * level.bin_hz**2


@helper
def _take_hit(
    stream: Record, level: Record, parts: Records, tile: Record, frame: int, at: int, width: int
) -> None:
    """Check a tile exactly, trim it to the frames that hold its energy, and add it to the parts."""
    is_one_cell = tile.frames * tile.width == 1
    sums, total = stream.scratch[3][: tile.frames], 0.0
    for age in range(tile.frames):
        first = row_start(tile, frame, age) + at
        sums[age] = 0
        for cell in level.cells[first : first + width]:
            sums[age] += cell if is_one_cell else min(cell, CELL_CAP)
        total += sums[age]
    midway, least = (width + total / tile.frames) / 2, tile.threshold * tile.support_ratio
    if total > least and tile.is_narrow:
        # A track must stand out from its flanks too, or it is only a slice of some broad swell.
        total /= max(1.0, _flank_power(level, tile, frame, at))
    if total <= least:
        return

    ages, bins = _loudest_stretch(sums, midway), (level.low_bin + at, level.low_bin + at + width)
    hop, newest, oldest = level.hop * level.step, ages[0], ages[1] - 1
    start, end = (frame - oldest) * hop - hop // 2, (frame - newest) * hop + hop // 2
    low = max(level.low_bin, bins[0] + min(tile.shifts[oldest], tile.shifts[newest]))
    high = min(level.high_bin, bins[1] + max(tile.shifts[oldest], tile.shifts[newest]))
    hit = begin_hit(parts, level, PATCH, start, end)
    set_band(hit, (low - 0.5) * level.bin_hz, (max(high, low + 1) - 0.5) * level.bin_hz)
    hit.energy, hit.peak = 1e-9, 0.0
    is_strong = total > tile.threshold
    if is_strong:
        # A clear cell still counts, up to the cap, towards the tiles that could prove its sound.
        _claim(level, hit, tile, frame, ages, bins, CELL_CAP if is_one_cell else 1.0)
    hit.last_peaks[0] = max(hit.peak, CELL_CAP)
    hit.state = LIVE if is_strong and not is_one_cell else TENTATIVE
    part = parts[_add_patch(stream, level, parts, tile, frame, ages, bins, is_strong)]
    if part.state == TENTATIVE and part.energy > _PROVING_ENERGY:
        part.state = LIVE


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
    at, last = 0, level.high_bin - level.low_bin - tile.width
    while at <= last:
        if sums[at] >= least:
            while at < last and sums[at + 1] > sums[at]:
                at += 1
            _take_hit(stream, level, parts, tile, frame, at, tile.width)
            at += tile.width // 2
        at += 1


@helper
def _take_clear_cells(
    stream: Record, level: Record, parts: Records, tile: Record, frame: int
) -> None:
    """Take each run of clear cells as one hit."""
    cells, first = level.cells[row_start(tile, frame, 0) :], -1
    for at in range(level.high_bin - level.low_bin + 1):
        if cells[at] > tile.threshold:
            first = at if first < 0 else first
        elif first >= 0:
            _take_hit(stream, level, parts, tile, frame, first, at - first)
            first = -1


@helper
def search_frame(
    stream: Record,
    level: Record,
    tiles: Records,
    parts: Records,
    frame: int,
    power: Floats,
    had_pulses: bool,
) -> None:
    """Keep a whitened frame, and test the tiles that end with it. The first is a single cell."""
    if keep_frame(stream, level, frame, power, tiles[0].threshold):
        _take_clear_cells(stream, level, parts, tiles[0], frame)
    frames, slope, width, current, largest = 0, 0.0, 2, 0, 0
    for number in range(1, level.tile_count):
        tile = tiles[number]
        if frame & (tile.stride - 1):
            continue
        # Tiles of one length and slope come in order of width, and build on each other's sums.
        if tile.frames != frames or tile.slope != slope:
            frames, slope, width = tile.frames, tile.slope, 2
            largest = sum_frames(level, tile, frame, stream.tile_sums[current])
        while width < tile.width:
            largest = widen(level, stream.tile_sums[current], width, stream.tile_sums[1 - current])
            width, current = 2 * width, 1 - current
        least = int(tile.threshold * tile.support_ratio * EIGHTHS)
        # What is brief and broad beside a pulse is the rest of that pulse.
        if largest >= least and not (had_pulses and tile.frames <= 2):
            _take_hits(stream, level, parts, tile, frame, stream.tile_sums[current], least)
