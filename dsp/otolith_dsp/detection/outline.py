"""Sums up an event's parts: its rough box, its pulses, and what to cut from the ring."""

from dataclasses import dataclass

import numpy as np

from otolith_dsp.arrays import Records
from otolith_dsp.detection.plan import LONGEST_CUT, LONGEST_CUT_S, Plan
from otolith_dsp.detection.state import ISLAND, PULSES

# A part stays out of its event's box if it is both this small a share of the energy, and this
# much fainter than the strongest part: it is splatter, or noise that the event happened to touch.
_LEAST_SHARE = 0.02
_LEAST_PEAK = 2e-3
_CLEAR_PEAK = 25.0
_FEWEST_CLICKS = 2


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

    @property
    def is_cut_whole(self) -> bool:
        return self.cut_start <= self.start


def _train(parts: Records) -> Train | None:
    """The clicks as counted by the level and kind of part that heard most of them."""
    counted = parts[parts["count"] > 0]
    if (
        counted["count"].sum() < _FEWEST_CLICKS
        or 2 * counted["energy"].sum() < parts["energy"].sum()
    ):
        return None
    series = 2 * counted["level"] + counted["kind"]
    own = counted[series == np.bincount(series, counted["energy"]).argmax()]
    count, start = int(own["count"].sum()), int(own["start"].min())
    if count < _FEWEST_CLICKS:
        return None
    return Train(
        start, int(own["end"].max()), count, float(own["last_pulse"].max() - start) / (count - 1)
    )


def outline_of(parts: Records, plan: Plan, levels: Records) -> Outline:
    energies = parts["energy"]
    main = parts[energies.argmax()]
    is_bright = parts["peak"] >= max(_LEAST_PEAK * parts["peak"].max(), _CLEAR_PEAK)
    kept = parts[is_bright | (energies >= min(_LEAST_SHARE * energies.sum(), main["energy"]))]
    length = int(levels[0]["length"])
    start = min(max(0, int(kept["start"].min())), length - 1)
    end = max(start + 1, min(length, int(kept["held_end"].max())))
    low_hz = max(plan.low_hz, float(kept["low_hz"].min()))
    high_hz = min(plan.high_hz, float(kept["high_hz"].max()))
    is_pulsed = bool(2 * energies[parts["kind"] == PULSES].sum() > energies.sum())
    # A pulse's band is known only roughly, from its spread.
    widening = 1.5 if is_pulsed else 1.0
    hop, bin_hz, index = int(main["hop"]), float(main["bin_hz"]), int(kept["level"].min())
    level = levels[index]
    step = int(level["step"])
    top_hz = (
        min(plan.high_hz, float(level["high_bin"] * level["bin_hz"])) if index else plan.high_hz
    )

    # Past the stream's end the ring holds its continuation.
    available = int(level["written"]) + (
        int(level["hop"]) if level["written"] >= level["length"] else 0
    )
    cut_end = min(end + 2 * hop, available * step)
    longest = min(LONGEST_CUT * step, int(LONGEST_CUT_S * plan.rate_hz))
    cut_start = max(start - 2 * hop, cut_end - longest, -int(level["hop"]) * step)
    block_lengths = levels["block_frames"] * levels["hop"] * levels["step"]
    noise_blocks = np.minimum(start, levels["searched"]) // block_lengths
    noise_blocks[levels["low_bin"] * levels["bin_hz"] > 2 * high_hz] = -1
    noise_blocks[levels["high_bin"] * levels["bin_hz"] < low_hz / 2] = -1
    return Outline(
        start,
        end,
        low_hz,
        high_hz,
        max(plan.low_hz, low_hz / widening - 2 * bin_hz),
        max(high_hz, min(top_hz, high_hz * widening + 2 * bin_hz)),
        hop,
        index,
        cut_start,
        cut_end,
        () if main["kind"] == ISLAND else tuple(noise_blocks.tolist()),
        is_pulsed,
        _train(parts),
    )
