"""Sums up an event's parts: its rough box, its pulses, and what to cut from the ring."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from otolith_dsp.arrays import Record, Records
from otolith_dsp.detection.parts import FAINT_PEAK
from otolith_dsp.detection.plan import LONGEST_CUT, LONGEST_CUT_S, Plan
from otolith_dsp.detection.ring import MIRROR
from otolith_dsp.detection.state import ISLAND, NOTHING_DUE, PULSES

# A part stays out of its event's box if it is both this small a share of the energy, and this
# much fainter than the strongest part: it is splatter, or noise that the event happened to touch.
_LEAST_SHARE = 0.02
_LEAST_PEAK = 2e-3
_FEWEST_CLICKS = 2
# A pulse's band is known only roughly, from its spread.
_PULSE_WIDENING = 1.5


class Part(NamedTuple):
    """The fields of `state.PART` that matter here, as plain numbers, which are quicker to use."""

    event: int
    due: int
    kind: int
    level: int
    start: int
    end: int
    held_end: int
    hop: int
    bin_hz: float
    low_hz: float
    high_hz: float
    energy: float
    peak: float
    pulses: int
    last_pulse: int


def due_events(table: Records) -> list[list[Part]]:
    """The parts of each event that is due, leaving out those centred outside the band."""
    events = defaultdict(list)
    for row in table[table["in_band"] & (table["due"] != NOTHING_DUE)][list(Part._fields)].tolist():
        events[row[0]].append(Part(*row))
    return list(events.values())


@dataclass(frozen=True)
class Train:
    start: int
    end: int
    count: int
    mean_interval: float


@dataclass(frozen=True)
class Outline:
    """Positions are in input samples. Equal outlines give equal events."""

    start: int
    end: int
    low_hz: float
    high_hz: float
    search_low_hz: float
    search_high_hz: float
    hop: int  # of the part with the most energy, which is how rough the box is
    level: int  # the lowest that holds the whole band
    cut_start: int
    cut_end: int
    noise_blocks: tuple[int, ...]  # for each level, or none for a sound in digital silence
    is_pulsed: bool
    train: Train | None


def _train(parts: list[Part]) -> Train | None:
    """The clicks as counted by the level and kind of part that heard most of them."""
    series = defaultdict(list)
    for part in parts:
        if part.pulses:
            series[part.level, part.kind].append(part)
    if 2 * sum(map(_energy, series.values())) <= _energy(parts):
        return None
    own = max(series.values(), key=_energy)
    count, start = sum(part.pulses for part in own), min(part.start for part in own)
    if count < _FEWEST_CLICKS:
        return None
    interval = (max(part.last_pulse for part in own) - start) / (count - 1)
    return Train(start, max(part.end for part in own), count, interval)


def _energy(parts: Iterable[Part]) -> float:
    return float(sum(part.energy for part in parts))


def _cut_range(start: int, end: int, level: Record, input_hz: float) -> tuple[int, int]:
    """As much of start:end as the ring holds and a cut may take."""
    step, hop, written = int(level["step"]), int(level["hop"]), int(level["written"])
    # The ring also holds the stream's continuation past each of its ends.
    start = max(start, -hop * step)
    end = min(end, (written + (hop if written >= level["length"] else 0)) * step)
    longest = min(LONGEST_CUT * step, int(LONGEST_CUT_S * input_hz))
    if start >= (written - int(level["ring_size"]) + MIRROR) * step:
        end = min(end, start + longest)
    return max(start, end - longest) // step * step, end


def _noise_blocks(
    plan: Plan, levels: Records, start: int, low_hz: float, high_hz: float
) -> tuple[int, ...]:
    """For each level near the band, the block in which the event began; -1 for the others."""
    return tuple(
        min(start, searched) // (level["block_frames"] * level["hop"] * level["step"])
        if level["low_bin"] * level["bin_hz"] <= 2 * high_hz
        and level["high_bin"] * level["bin_hz"] >= low_hz / 2
        else -1
        for level, searched in zip(plan.levels, levels["searched"].tolist(), strict=True)
    )


def outline_of(parts: list[Part], plan: Plan, levels: Records) -> Outline:
    main, energy = max(parts, key=lambda part: part.energy), _energy(parts)
    least_peak = max(_LEAST_PEAK * max(part.peak for part in parts), FAINT_PEAK)
    least_energy = min(_LEAST_SHARE * energy, main.energy)
    kept = [part for part in parts if part.peak >= least_peak or part.energy >= least_energy]
    length = int(levels[0]["length"])
    # Much longer frames than the main part's add smear, and no knowledge of the time.
    timed = [
        p
        for p in kept
        if p.hop < 4 * main.hop or 2 * p.energy > main.energy or p.held_end - p.start > 8 * p.hop
    ]
    start = min(max(0, min(part.start for part in timed)), length - 1)
    end = max(start + 1, min(length, max(part.held_end for part in timed)))
    low_hz = max(plan.low_hz, min(part.low_hz for part in kept))
    high_hz = min(plan.high_hz, max(part.high_hz for part in kept))
    is_pulsed = 2 * _energy(part for part in parts if part.kind == PULSES) > energy
    widening = _PULSE_WIDENING if is_pulsed else 1.0
    index = min(part.level for part in kept)
    top_hz = (
        min(plan.high_hz, plan.levels[index]["high_bin"] * plan.levels[index]["bin_hz"])
        if index
        else plan.high_hz
    )
    margin = 2 * main.hop
    cut_start, cut_end = _cut_range(start - margin, end + margin, levels[index], plan.rate_hz)
    return Outline(
        start=start,
        end=end,
        low_hz=low_hz,
        high_hz=high_hz,
        search_low_hz=max(plan.low_hz, low_hz / widening - 2 * main.bin_hz),
        search_high_hz=max(high_hz, min(top_hz, high_hz * widening + 2 * main.bin_hz)),
        hop=main.hop,
        level=index,
        cut_start=cut_start,
        cut_end=cut_end,
        noise_blocks=()
        if main.kind == ISLAND
        else _noise_blocks(plan, levels, start, low_hz, high_hz),
        is_pulsed=is_pulsed,
        train=_train(parts),
    )
