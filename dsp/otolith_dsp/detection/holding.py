"""Keeps a long, steady sound's event open after the noise estimate has absorbed it.

The estimate must adapt within seconds, or a step in the noise would leave the detector deaf.
A 20 s call is followed to its end against the noise as it was when the call began.
"""

import numpy as np

from otolith_dsp.arrays import Record, Records
from otolith_dsp.compiling import helper
from otolith_dsp.detection.state import KEPT_NOISE_BLOCKS, LIVE, PATCH

# After this a sound is background.
_LONGEST_S = 24.0
# It goes on while its band keeps this share of its mean excess power, and is clear of the noise.
_KEPT_SHARE = 0.2
_LEAST_EXCESS = 0.5
_ABSORBED_SHARE = 0.15


@helper
def _event_start(stream: Record, parts: Records, part: Record) -> int:
    start = int(part.start)
    for row in range(1, stream.part_count):
        if parts[row].state >= LIVE and parts[row].event == part.event:
            start = min(start, parts[row].start)
    return start


@helper
def hold_long_parts(
    stream: Record, level: Record, tracker: Record, parts: Records, block: int
) -> None:
    """Extend the parts that still sound in the block just completed."""
    block_length = level.block_frames * level.hop * level.step
    end = (block + 1) * block_length
    slot = block % level.row_count
    for row in range(1, stream.part_count):
        part = parts[row]
        if part.state != LIVE or part.kind != PATCH or part.level != level.index:
            continue
        is_long = part.end - part.start >= block_length // 2 and part.start < end - 2 * block_length
        is_current = (
            end - 3 * block_length // 2 - part.hop <= part.held_end
            and part.end < end - block_length
        )
        if (
            not (is_long and is_current)
            or end - _event_start(stream, parts, part) > _LONGEST_S * stream.rate_hz
        ):
            continue
        half_width_hz = max(np.sqrt(3 * part.variance_hz2), level.bin_hz / 2)
        low = max(level.low_bin, round((part.centre_hz - half_width_hz) / level.bin_hz))
        high = min(level.high_bin, round((part.centre_hz + half_width_hz) / level.bin_hz) + 1)
        before = level.floors[max(0, part.start // block_length) % KEPT_NOISE_BLOCKS]
        excess = absorbed = 0.0
        for index in range(low, high):
            excess += tracker.rows[slot, index] / before[index] - 1
            absorbed += tracker.noise[index] / before[index] - 1
        if absorbed < _ABSORBED_SHARE * excess:
            continue  # whatever sounds there now is still heard, and makes parts of its own
        usual = 2 * part.energy * part.hop / (part.end - part.start)
        chance = 4 * np.sqrt((high - low) / level.block_frames)
        if excess > max(_KEPT_SHARE * usual, _LEAST_EXCESS * (high - low), chance):
            part.held_end = max(part.held_end, end - block_length // 2)
