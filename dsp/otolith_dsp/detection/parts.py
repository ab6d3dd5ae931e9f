"""The table of parts: connected patches of energy, and runs of pulses, each within one level.

Row 0 is never used, so that 0 can mean no part. The last row holds the hit being added.
"""

from otolith_dsp.arrays import Record, Records
from otolith_dsp.compiling import helper
from otolith_dsp.detection.state import CELL_MARGIN, FREE, LIVE, MAX_PARTS, NOTHING_DUE, TENTATIVE

HIT = MAX_PARTS - 1
# A patch with no cell above this is faint enough to break into pieces.
FAINT_PEAK = 25.0


@helper
def begin_hit(parts: Records, level: Record, kind: int, start: int, end: int) -> Record:
    """The row in which to describe a new hit. Its caller sets the band and the energy."""
    hit = parts[HIT]
    hit.state, hit.kind, hit.level, hit.event, hit.due = LIVE, kind, level.index, 0, NOTHING_DUE
    hit.announced, hit.changed, hit.in_train, hit.in_band = False, True, False, False
    hit.start, hit.end, hit.held_end, hit.last_pulse = start, end, end, start
    hit.hop, hit.bin_hz, hit.count, hit.area = level.hop * level.step, level.bin_hz, 0, 0
    hit.centre, hit.time_variance = (start + end) / 2, (end - start) ** 2 / 12
    return hit


@helper
def set_band(part: Record, low_hz: float, high_hz: float) -> None:
    part.low_hz, part.high_hz = low_hz, high_hz
    part.centre_hz, part.variance_hz2 = (low_hz + high_hz) / 2, (high_hz - low_hz) ** 2 / 12


@helper
def _pooled(
    mean: float, variance: float, other: float, other_variance: float, share: float
) -> tuple[float, float]:
    shift = other - mean
    pooled_variance = variance + share * (other_variance - variance + (1 - share) * shift**2)
    return mean + share * shift, pooled_variance


@helper
def absorb(part: Record, other: Record) -> None:
    """Grow a part to cover another, which is freed."""
    share = other.energy / (part.energy + other.energy)
    part.centre, part.time_variance = _pooled(
        part.centre, part.time_variance, other.centre, other.time_variance, share
    )
    part.centre_hz, part.variance_hz2 = _pooled(
        part.centre_hz, part.variance_hz2, other.centre_hz, other.variance_hz2, share
    )
    part.start, part.end = min(part.start, other.start), max(part.end, other.end)
    part.held_end = max(part.held_end, other.held_end)
    part.low_hz, part.high_hz = min(part.low_hz, other.low_hz), max(part.high_hz, other.high_hz)
    part.energy, part.peak = part.energy + other.energy, max(part.peak, other.peak)
    part.count, part.last_pulse = part.count + other.count, max(part.last_pulse, other.last_pulse)
    part.state, part.changed = max(part.state, other.state), True
    part.in_train |= other.in_train
    part.in_band |= other.in_band
    part.area += other.area
    other.state = FREE


@helper
def join_events(stream: Record, parts: Records, part: Record, other: Record) -> bool:
    """Put two parts in one event. Two events that subscribers already know of stay apart."""
    if part.event == other.event:
        return True
    if part.announced and other.announced:
        return False
    kept, dropped = (other.event, part.event) if other.announced else (part.event, other.event)
    announced = part.announced or other.announced
    for row in range(1, stream.part_count):
        if parts[row].event == dropped:
            parts[row].event, parts[row].announced = kept, announced
    return True


@helper
def keep_hit(stream: Record, parts: Records) -> int:
    """Make the hit a part and an event of its own, and return its row.

    If the table is full, the latest event takes it in: a coarse box is better than a lost sound.
    """
    row = 1
    while row < stream.part_count and parts[row].state != FREE:
        row += 1
    if row == HIT:
        latest = 1
        for row in range(1, HIT):
            if parts[row].state != TENTATIVE and parts[row].end > parts[latest].end:
                latest = row
        if parts[HIT].state == LIVE:
            absorb(parts[latest], parts[HIT])
        return 0
    stream.part_count = max(stream.part_count, row + 1)
    stream.event_count += 1
    parts[HIT].event = stream.event_count
    parts[row] = parts[HIT]
    return row


@helper
def disown(level: Record, row: int, heir: int) -> None:
    """Hand the bins of a part to another, or to none."""
    owner = level.owner[: level.high_bin + CELL_MARGIN]
    for index in range(len(owner)):
        owner[index] = heir if owner[index] == row else owner[index]
    if level.open_run == row:
        level.open_run = 0
