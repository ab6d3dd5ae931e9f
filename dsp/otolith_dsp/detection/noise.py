"""Tracks the background's power spectrum from the last twelve seconds, and from nothing older.

The spectrum's shape is a mean over half-second blocks that leaves out, bin by bin, the blocks
far from the usual level: those hold events. Its level in each band is then carried forward along
the trend of the last few blocks, because any average lags behind an approaching ship.
"""

import numpy as np

from otolith_dsp.arrays import Floats, Record
from otolith_dsp.compiling import helper

HISTORY_S = 12.0
BLOCK_S = 0.5
# The usual level is this quantile of the blocks, so a sound is background once it fills 60%.
_USUAL_QUANTILE = 0.4
# Neighbouring frames and bins overlap, so each is worth less than one independent value.
FRAME_WORTH = 0.9
BIN_WORTH = 0.7
# A band this far from its usual level holds an event. A rise of 20 dB a minute stays within it.
_LARGEST_DRIFT = 2.3
# The window's leakage, as straight skirts: power one bin from a peak, and its fall per bin.
_SKIRTS = ((0.25, 0.25), (10**-3.5, 10**-0.15), (10**-7.0, 10**-0.03), (10**-12.0, 1.0))


@helper
def _usual_power(level: Record, tracker: Record, rank: int, usual: Floats, below: Floats) -> None:
    """The value of this rank among the rows, in each bin. Counting vectorises; sorting does not."""
    first, last = level.first_tracked, level.last_tracked
    for index in range(len(usual)):
        usual[index] = 0
    for slot in range(level.row_count):
        if not tracker.row_frames[slot]:
            continue
        row = tracker.rows[slot][first:last]
        for index in range(len(row)):
            below[index] = 0
        for other_slot in range(level.row_count):
            if tracker.row_frames[other_slot]:
                other = tracker.rows[other_slot][first:last]
                for index in range(len(row)):
                    below[index] += np.float32(other[index] < row[index])
        for index in range(len(row)):
            usual[index] = max(
                usual[index], row[index] * np.float32(below[index] <= np.float32(rank))
            )


@helper
def _gated_mean(
    level: Record, tracker: Record, block: int, gate: float, usual: Floats, kept: Floats
) -> None:
    shape = tracker.noise[level.first_tracked : level.last_tracked]
    upper, lower = np.float32(gate), np.float32(gate**-2)
    for index in range(len(shape)):
        shape[index] = kept[index] = 0
    for age in range(level.row_count):
        slot = (block - age) % level.row_count
        frames = np.float32(tracker.row_frames[slot])
        row = tracker.rows[slot][level.first_tracked : level.last_tracked]
        for index in range(len(shape)):
            inside = (row[index] <= usual[index] * upper) & (row[index] >= usual[index] * lower)
            shape[index] += frames * np.float32(inside) * row[index]
            kept[index] += frames * np.float32(inside)
    for index in range(len(shape)):
        shape[index] /= kept[index]


@helper
def _band_level(row: Floats, inverse: Floats, gate: float) -> float:
    """A row's mean power over the shape, leaving out tones; 0 if an event fills the band."""
    total, kept = np.float32(0), np.float32(0)
    for index in range(len(row)):
        ratio = row[index] * inverse[index]
        inside = ratio <= np.float32(gate)
        total += ratio if inside else np.float32(0)
        kept += np.float32(inside)
    return float(total / kept) if kept > 0.75 * len(row) else 0.0


@helper
def _follow_trend(
    level: Record, tracker: Record, block: int, band: int, gate: float, inverse: Floats
) -> float:
    """The band's level in the next block, over that of the shape.

    Only a rise is extrapolated: lagging behind a fall is harmless, overshooting it is not.
    """
    low, high = level.band_edges[band], level.band_edges[band + 1]
    row_worth = (high - low) * BIN_WORTH * level.block_frames * FRAME_WORTH
    limit = _LARGEST_DRIFT * (1 + 2 / np.sqrt(row_worth))
    count = age_sum = age_squares = log_sum = products = 0.0
    for age in range(min(block + 1, level.row_count)):
        slot = (block - age) % level.row_count
        if tracker.row_frames[slot] and count < level.trend_rows:
            ratio = _band_level(tracker.rows[slot][low:high], inverse[low:high], 1.6 * gate)
            if 1 / limit < ratio < limit:
                count += 1
                age_sum += age
                age_squares += age * age
                log_sum += np.log(ratio) + 0.5 / row_worth
                products += age * (np.log(ratio) + 0.5 / row_worth)
    if 2 * count < level.trend_rows:
        return 1.0
    spread = max(age_squares - age_sum**2 / count, 1.0)
    rise_per_block = max(0.0, (age_sum * log_sum / count - products) / spread)
    blocks_ahead = min(age_sum / count + 1, count)
    return min(float(np.exp(log_sum / count + rise_per_block * blocks_ahead)), limit)


@helper
def _cover_leakage(noise: Floats, raised: Floats) -> None:
    """Lift empty bands above what leaks into them, which is too lumpy to treat as noise."""
    for index in range(len(noise)):
        raised[index] = noise[index]
    for index in range(len(noise)):
        noise[index] = max(noise[index], np.float32(1e-30))
    for start, fall in _SKIRTS:
        upward = downward = 0.0
        for index in range(len(noise)):
            opposite = len(noise) - 1 - index
            noise[index] = max(noise[index], upward)
            noise[opposite] = max(noise[opposite], downward)
            upward = max(upward * fall, raised[index] * start)
            downward = max(downward * fall, raised[opposite] * start)


@helper
def estimate(stream: Record, level: Record, tracker: Record, block: int) -> None:
    """Set the noise for the block after this one."""
    rows = frames = 0
    for slot in range(level.row_count):
        rows += tracker.row_frames[slot] > 0
        frames += tracker.row_frames[slot]
    noise = tracker.noise[level.first_tracked : level.last_tracked]
    if not rows:
        for index in range(len(noise)):
            noise[index] = np.inf
        return
    # Passes all but a few in a thousand blocks of Gaussian noise.
    gate = (1 + 1.3 / np.sqrt(frames / rows * FRAME_WORTH)) ** 3
    usual, spare = stream.scratch[0][: len(noise)], stream.scratch[1]
    _usual_power(level, tracker, int(_USUAL_QUANTILE * rows), usual, spare)
    _gated_mean(level, tracker, block, gate, usual, spare)
    _cover_leakage(noise, spare)
    for index in range(level.first_tracked, level.last_tracked):
        spare[index] = 1 / tracker.noise[index]
    for band in range(level.band_count):
        gain = np.float32(_follow_trend(level, tracker, block, band, gate, spare))
        low = level.band_edges[band] if band else level.first_tracked
        high = level.band_edges[band + 1] if band + 1 < level.band_count else level.last_tracked
        for index in range(low, high):
            tracker.noise[index] *= gain
    band_bins = (level.high_bin - level.low_bin) / level.band_count
    trend_frames = min(frames, level.trend_rows * level.block_frames)
    tracker.bin_variance = 1 / (frames * FRAME_WORTH)
    tracker.band_variance = 1 / (trend_frames * FRAME_WORTH * band_bins * BIN_WORTH)


@helper
def learn(level: Record, tracker: Record, frame: int, power: Floats, usable: bool) -> bool:
    """Add one frame's power in the tracked bins. True if it completed a block."""
    summed = tracker.summed[level.first_tracked : level.last_tracked]
    if usable:
        for index in range(len(summed)):
            summed[index] += power[index]
        tracker.summed_frames += 1
    if (frame + 1) % level.block_frames:
        return False
    slot = frame // level.block_frames % level.row_count
    frames = tracker.summed_frames if 8 * tracker.summed_frames >= level.block_frames else 0
    row = tracker.rows[slot][level.first_tracked : level.last_tracked]
    for index in range(len(summed)):
        row[index] = summed[index] / np.float32(max(frames, 1))
        summed[index] = 0
    tracker.row_frames[slot], tracker.summed_frames = frames, 0
    return True


@helper
def allow_for_error(tile: Record, tracker: Record) -> None:
    """Raise a threshold so that it keeps its false-alarm rate although the noise is estimated."""
    variance = tracker.bin_variance / tile.independent_bins + tracker.band_variance
    tile.threshold = tile.ideal * np.exp((tile.steepness + 1) * variance / 2)
