"""The ring buffer: a pyramid of levels, each a quarter of the rate of the one above."""

import numpy as np

from otolith_dsp.arrays import Floats, Record, Records
from otolith_dsp.compiling import helper, kernel

DECIMATION = 4
# The top of the band that survives decimation, as a fraction of the new rate.
PASSBAND = 0.4
# A ring's first samples are repeated after its end, so any stretch this long is contiguous.
MIRROR = 4096
# A Kaiser low-pass this long keeps aliases 100 dB down.
FILTER_REACH = 64
_LOW_PASS = np.sinc(np.arange(-FILTER_REACH, FILTER_REACH) / DECIMATION)
_LOW_PASS *= np.kaiser(2 * FILTER_REACH + 1, 10.0)[:-1]
_TAPS = (_LOW_PASS / _LOW_PASS.sum()).astype(np.float32)
_PHASE_TAPS = len(_TAPS) // DECIMATION
_VECTOR = 32
_MOST_AT_ONCE = 512
# How far a sample's influence spreads through all the filters above a level, in its samples.
PYRAMID_REACH = FILTER_REACH // (DECIMATION - 1) + 1


@helper
def stretch(ring: Floats, level: Record, start: int, count: int) -> Floats:
    """A view of at most MIRROR samples."""
    first = level.ring_offset + (start & (level.ring_size - 1))
    return ring[first : first + count]


@helper
def room(ring: Floats, level: Record, start: int, count: int) -> Floats:
    """Where to write from `start`: `count` samples, or fewer at the ring's end."""
    return stretch(
        ring, level, start, min(count, level.ring_size - (start & (level.ring_size - 1)))
    )


@helper
def mirror(ring: Floats, level: Record, start: int, count: int) -> None:
    """Call after writing into `room`."""
    first = level.ring_offset + (start & (level.ring_size - 1))
    for at in range(first, min(first + count, level.ring_offset + MIRROR)):
        ring[at + level.ring_size] = ring[at]


@helper
def _filter(stream: Record, source: Floats, count: int) -> Floats:
    """Every fourth output of the low-pass filter.

    The source is dealt into four phases so that neighbouring outputs share a vector. Of the first
    phase only the centre tap is not zero.
    """
    padded = (count + _VECTOR - 1) // _VECTOR * _VECTOR
    out, one, two, three = (
        stream.scratch[0],
        stream.scratch[1],
        stream.scratch[2],
        stream.scratch[3],
    )
    for index in range(padded + _PHASE_TAPS):
        at = np.uint64(index * DECIMATION)
        out[index] = source[at + np.uint64(FILTER_REACH)] * _TAPS[FILTER_REACH]
        one[index] = source[at + np.uint64(1)]
        two[index] = source[at + np.uint64(2)]
        three[index] = source[at + np.uint64(3)]
    for phase in range(1, DECIMATION):
        for first in range(0, _PHASE_TAPS, 8):
            x, h = stream.scratch[phase][first:], _TAPS[first * DECIMATION + phase :]
            a, b, c, d, e, f, g, k = h[0], h[4], h[8], h[12], h[16], h[20], h[24], h[28]
            for i in range(padded):
                early = a * x[i] + b * x[i + 1] + c * x[i + 2] + d * x[i + 3]
                out[i] += early + e * x[i + 4] + f * x[i + 5] + g * x[i + 6] + k * x[i + 7]
    filtered: Floats = out[:count]
    return filtered


@helper
def reach(level: Record, above_reach: int) -> int:
    """How many of a level's samples follow from the first `above_reach` of the level above."""
    return max(0, (above_reach - FILTER_REACH) // DECIMATION + 1) if level.index else above_reach


@kernel
def fill_level(streams: Records, levels: Records, ring: Floats, index: int, end: int) -> None:
    """Low-pass and decimate the level above, with no delay, until this one has `end` samples."""
    above, level = levels[index - 1], levels[index]
    while level.written < end:
        out = room(ring, level, level.written, min(end - level.written, _MOST_AT_ONCE))
        source = stretch(ring, above, level.written * DECIMATION - FILTER_REACH, MIRROR)
        filtered = _filter(streams[0], source, len(out))
        for at in range(len(out)):
            out[at] = filtered[at]
        mirror(ring, level, level.written, len(out))
        level.written += len(out)


def _positions(level: Record, start: int, end: int) -> list[slice]:
    offset, size = int(level["ring_offset"]), int(level["ring_size"])
    first = start % size
    wrapped = max(0, first + end - start - size)
    return [
        slice(offset + first, offset + min(size, first + end - start)),
        slice(offset, offset + wrapped),
    ]


def read(ring: Floats, level: Record, start: int, end: int) -> Floats:
    """A copy of any stretch that the ring still holds."""
    return np.concatenate([ring[piece] for piece in _positions(level, start, end)])
