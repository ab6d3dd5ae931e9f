"""Tracks the background's power spectrum from the last twelve seconds, and from nothing older.

The spectrum's shape is a mean over half-second blocks that leaves out, bin by bin, the blocks
far from the usual level: those hold events. Its level in each band is then carried forward along
the trend of the last few blocks, because any average lags behind an approaching ship.
"""

import numpy as np

from otolith_dsp.arrays import Floats, Record
from otolith_dsp.compiling import helper
from otolith_dsp.detection.state import NEVER

HISTORY_S = 12.0
BLOCK_S = 0.5
# The usual level is this quantile of the blocks, so a sound is background once it fills 60%.
_USUAL_QUANTILE = 0.4
# Neighbouring frames and bins overlap, so each is worth less than one independent value.
FRAME_WORTH = 0.9
BIN_WORTH = 0.7
# A band this far from its usual level holds an event. A rise of 20 dB a minute stays within it.
_LARGEST_DRIFT = 2.3
# Four blocks in a row this far under the usual level show that a sound has stopped.
_STOPPED_RATIO = 6.0
# A bin pulses if its block's mean is this far above a quiet quarter, of at least four frames.
_PULSING_RATIO = 6.0
_FEWEST_FRAMES_TO_QUARTER = 16
# After a long silence, the detector is deaf until it has heard this many blocks of noise.
_FEWEST_ROWS = 3
_FEWEST_ROUGHNESS_ROWS = 6
# Scales the standard error of a roughness, to what Gaussian noise seldom reaches.
_CHANCE = 2.0
# Blocks average away the quicker half of the noise's swells.
_UNSEEN_ROUGHNESS = 2.0
# Roughness never raises a threshold by more than this, so that loud sounds cannot hide others.
_MOST_RAISED = 3.0
# A line is a bin this many times the bins either side of its main lobe. Its power counts extra.
_LINE_CONTRAST = 1.25
_LINE_REACH_BINS = 3
_LINE_MARGIN = 1.0
# The window's leakage, as straight skirts: power one bin from a peak, and its fall per bin.
_SKIRTS = ((0.1, 0.1), (10**-4.0, 10**-0.2), (10**-7.3, 10**-0.04), (10**-12.0, 1.0))


@helper
def _second_smallest(a: float, b: float, c: float, d: float) -> float:
    return min(max(min(a, b), min(c, d)), min(max(a, b), max(c, d)))


@helper
def _usual_power(stream: Record, level: Record, tracker: Record, rows: int, usual: Floats) -> None:
    """A low quantile of the rows in each bin, from minima and counts, which vectorise.

    It ranks the second smallest of each four rows in `stream.slots`.
    """
    first, last = level.first_tracked, level.last_tracked
    groups = (rows + 3) // 4
    for group in range(groups):
        newest = max(0, min(4 * group, rows - 4))
        one = tracker.rows[stream.slots[newest]][first:last]
        two = tracker.rows[stream.slots[(newest + 1) % rows]][first:]
        three = tracker.rows[stream.slots[(newest + 2) % rows]][first:]
        four = tracker.rows[stream.slots[(newest + 3) % rows]][first:]
        second = stream.row_groups[group]
        for index in range(len(one)):
            second[index] = _second_smallest(one[index], two[index], three[index], four[index])
    below, rank = stream.scratch[1], np.float32(int(_USUAL_QUANTILE * groups))
    for index in range(len(usual)):
        usual[index] = below[index] = 0
    for group in range(groups):
        own = stream.row_groups[group]
        for other_group in range(groups):
            other = stream.row_groups[other_group]
            for index in range(len(usual)):
                below[index] += np.float32(other[index] < own[index])
        for index in range(len(usual)):
            usual[index] = max(usual[index], own[index] * np.float32(below[index] <= rank))
            below[index] = 0
    # When a long sound stops, the quiet is believed at once, so that the next one is heard.
    for number in range(min(rows, 4)):
        row = tracker.rows[stream.slots[number]][first:last]
        for index in range(len(usual)):
            below[index] = max(below[index], row[index])
    for index in range(len(usual)):
        has_stopped = below[index] * np.float32(_STOPPED_RATIO) < usual[index]
        usual[index] = below[index] if has_stopped else usual[index]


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
def _compare_row(row: Floats, inverse: Floats, gate: float) -> tuple[float, float]:
    """A row's mean power over the shape and its relative variance, leaving out tones.

    The mean is 0 if an event fills the band.
    """
    total = squares = kept = np.float32(0)
    for index in range(len(row)):
        ratio = row[index] * inverse[index]
        inside = ratio <= np.float32(gate)
        ratio = ratio if inside else np.float32(0)
        total, squares, kept = total + ratio, squares + ratio * ratio, kept + np.float32(inside)
    if kept <= 0.75 * len(row) or not total:
        return 0.0, 0.0
    return float(total / kept), float(squares * kept / total**2 - 1)


@helper
def median(values: Floats, count: int) -> float:
    """Of the first `count` values, up to 32, none negative. It overwrites the rest."""
    for index in range(count, 32):
        values[index] = np.inf
    middle = np.float32(0)
    for index in range(count):
        below = np.int32(0)
        for other in range(32):
            below += np.int32(values[other] < values[index])
        middle = max(middle, values[index] if 2 * below < count else np.float32(0))
    return float(middle)


@helper
def _study_band(
    stream: Record,
    level: Record,
    tracker: Record,
    block: int,
    band: int,
    gate: float,
    inverse: Floats,
) -> float:
    """Add the band's roughness to the tracker's, and return its next level over that of the shape.

    Only a rise is extrapolated: lagging behind a fall is harmless, overshooting it is not.
    """
    low, high = level.band_edges[band], level.band_edges[band + 1]
    row_variance = 1 / ((high - low) * BIN_WORTH * level.block_frames * FRAME_WORTH)
    limit = _LARGEST_DRIFT * (1 + 2 * np.sqrt(row_variance))
    variances, jumps = stream.row_groups[0], stream.row_groups[1]
    calm, previous = 0, 0.0
    fitted = age_sum = age_squares = log_sum = products = 0.0
    for age in range(level.row_count):
        slot = (block - age) % level.row_count
        if not tracker.row_frames[slot]:
            continue
        ratio, variance = _compare_row(tracker.rows[slot][low:high], inverse[low:high], 1.6 * gate)
        if not 1 / limit < ratio < limit:
            continue
        log_ratio = np.log(ratio) + row_variance / 2
        variances[calm] = variance * tracker.row_frames[slot] * FRAME_WORTH
        jumps[calm] = (log_ratio - previous) ** 2 / 2
        calm, previous = calm + 1, log_ratio
        # While the held-back sound is searched, the oldest rows are still to come.
        if fitted < level.trend_rows and age <= block:
            fitted, age_sum, age_squares = fitted + 1, age_sum + age, age_squares + age * age
            log_sum, products = log_sum + log_ratio, products + age * log_ratio
    if calm >= _FEWEST_ROUGHNESS_ROWS:
        # Only what chance cannot explain counts. The median of a squared Gaussian is 0.45.
        excess = median(variances, calm) - 1 - _CHANCE / np.sqrt(calm * (high - low))
        swell = median(jumps[1:], calm - 1) / 0.45 - row_variance * (1 + _CHANCE / np.sqrt(calm))
        tracker.bin_roughness += (
            max(0.0, excess / level.block_frames / FRAME_WORTH) / level.band_count
        )
        tracker.band_roughness += max(0.0, swell) / level.band_count
    if 2 * fitted < level.trend_rows:
        return 1.0
    spread = max(age_squares - age_sum**2 / fitted, 1.0)
    rise_per_block = max(0.0, (age_sum * log_sum / fitted - products) / spread)
    blocks_ahead = min(age_sum / fitted + 1, fitted)
    return min(float(np.exp(log_sum / fitted + rise_per_block * blocks_ahead)), limit)


@helper
def _widen_lines(noise: Floats, original: Floats) -> None:
    """Leave room above lines, which swell and fade far more slowly than the noise around them."""
    for index in range(len(noise)):
        original[index] = noise[index]
    lines, above = noise[_LINE_REACH_BINS:], original[2 * _LINE_REACH_BINS :]
    for index in range(len(noise) - 2 * _LINE_REACH_BINS):
        line = lines[index] - np.float32(_LINE_CONTRAST) * max(original[index], above[index])
        lines[index] += np.float32(_LINE_MARGIN) * max(line, np.float32(0))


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
    for age in range(level.row_count):
        slot = (block - age) % level.row_count
        stream.slots[rows] = slot
        rows += tracker.row_frames[slot] > 0
        frames += tracker.row_frames[slot]
    noise = tracker.noise[level.first_tracked : level.last_tracked]
    if rows < (_FEWEST_ROWS if level.length == NEVER or block >= level.row_count else 1):
        for index in range(len(noise)):
            noise[index] = np.inf
        return
    # Passes all but a few in a thousand blocks of Gaussian noise.
    gate = (1 + 1.3 / np.sqrt(frames / rows * FRAME_WORTH)) ** 3
    usual, spare = stream.scratch[0][: len(noise)], stream.scratch[1]
    _usual_power(stream, level, tracker, rows, usual)
    _gated_mean(level, tracker, block, gate, usual, spare)
    for index in range(level.first_tracked, level.last_tracked):
        spare[index] = 1 / tracker.noise[index]
    tracker.bin_roughness = tracker.band_roughness = 0
    for band in range(level.band_count):
        gain = np.float32(_study_band(stream, level, tracker, block, band, gate, spare))
        low = level.band_edges[band] if band else level.first_tracked
        high = level.band_edges[band + 1] if band + 1 < level.band_count else level.last_tracked
        for index in range(low, high):
            tracker.noise[index] *= gain
    _widen_lines(noise, spare)
    _cover_leakage(noise, spare)
    band_bins = (level.high_bin - level.low_bin) / level.band_count
    trend_frames = min(frames, level.trend_rows * level.block_frames)
    tracker.bin_variance = 1 / (frames * FRAME_WORTH)
    tracker.band_variance = 1 / (trend_frames * FRAME_WORTH * band_bins * BIN_WORTH)


@helper
def copy_estimate(level: Record, source: Record, tracker: Record) -> None:
    known, noise = source.noise[: level.last_tracked], tracker.noise[:]
    for index in range(len(known)):
        noise[index] = known[index]
    tracker.bin_variance, tracker.band_variance = source.bin_variance, source.band_variance
    tracker.bin_roughness, tracker.band_roughness = source.bin_roughness, source.band_roughness


@helper
def _finish_row(level: Record, tracker: Record, row: Floats) -> None:
    """A block's mean power, but in bins where it pulses on and off, that of its quiet half.

    A pinger sounds in every block, and would otherwise be learnt as noise.
    """
    first = level.first_tracked
    one, two = tracker.quarters[0][first:], tracker.quarters[1][first:]
    three, four = tracker.quarters[2][first:], tracker.quarters[3][first:]
    is_fine = tracker.summed_frames == level.block_frames >= _FEWEST_FRAMES_TO_QUARTER
    pulsing_ratio = np.float32(_PULSING_RATIO if is_fine else np.inf)
    scale = np.float32(1 / max(tracker.summed_frames, 1))
    for index in range(len(row)):
        a, b, c, d = one[index], two[index], three[index], four[index]
        whole, quiet = a + b + c + d, np.float32(4) * _second_smallest(a, b, c, d)
        row[index] = (quiet if whole > pulsing_ratio * quiet else whole) * scale
    for quarter in range(4):
        summed = tracker.quarters[quarter][first:]
        for index in range(len(row)):
            summed[index] = 0


@helper
def learn(level: Record, tracker: Record, frame: int, power: Floats, usable: bool) -> bool:
    """Add one frame's power in the tracked bins. True if it completed a block."""
    first, last = level.first_tracked, level.last_tracked
    if usable:
        summed = tracker.quarters[frame % level.block_frames * 4 // level.block_frames][first:last]
        for index in range(len(summed)):
            summed[index] += power[index]
        tracker.summed_frames += 1
    if (frame + 1) % level.block_frames:
        return False
    slot = frame // level.block_frames % level.row_count
    _finish_row(level, tracker, tracker.rows[slot][first:last])
    is_enough = 8 * tracker.summed_frames >= level.block_frames
    tracker.row_frames[slot], tracker.summed_frames = tracker.summed_frames * is_enough, 0
    return True


@helper
def set_threshold(tile: Record, tracker: Record, is_rough: bool) -> None:
    """Keep a tile's false-alarm rate although the noise is estimated, and may be rough.

    A real sea is rough: its power swells and fades more than that of Gaussian noise does.
    """
    variance = tracker.bin_variance / tile.independent_bins + tracker.band_variance
    tile.threshold = tile.ideal * np.exp((tile.steepness + 1) * variance / 2)
    if is_rough:
        # A slope crosses too many bins to feel any one, and flanks guard narrow tiles from swells.
        roughness = 0.0 if tile.slope else tracker.bin_roughness / tile.independent_bins
        roughness += 0.0 if tile.is_narrow else tracker.band_roughness
        # The tile's own spread and the roughness add in quadrature, at about 5.7 sigma.
        own = 32 / tile.steepness
        raised = np.sqrt(own**2 + 32 * _UNSEEN_ROUGHNESS * roughness) - own
        tile.threshold *= min(np.exp(raised), _MOST_RAISED)
