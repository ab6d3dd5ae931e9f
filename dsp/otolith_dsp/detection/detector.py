"""Samples go in and events come out, with no threads, clock or I/O."""

import math
from dataclasses import replace

import numpy as np

from otolith_dsp.arrays import Floats, Records
from otolith_dsp.detection import edges, ring, state
from otolith_dsp.detection.boxing import tighten
from otolith_dsp.detection.cutting import cut
from otolith_dsp.detection.event import Event
from otolith_dsp.detection.intake import SHORTEST_ZEROS_S, has_clipped, inspect_tail, take_in
from otolith_dsp.detection.outline import Outline, due_events, outline_of
from otolith_dsp.detection.plan import HELD_BACK_S, SETTLE_S, make_plan
from otolith_dsp.detection.steps import advance
from otolith_dsp.errors import OtolithError

# A run that starts this much earlier, on a multiple of `Detector.grid`, finds the same events:
# it covers the longest event, and the noise that was learnt before that event began.
HISTORY_S = 90.0

_NO_SAMPLES = np.zeros(0, np.float32)


class Detector:
    """Finds the sounds in one channel.

    With `early`, an event is also reported before it is final: as soon as it pauses, or once it
    has gone on for a few seconds. The final versions are the same either way.
    """

    def __init__(
        self,
        rate_hz: float,
        *,
        band_hz: tuple[float, float] | None = None,
        false_alarms_per_hour: float = 10.0,
        early: bool = False,
    ) -> None:
        band = None if band_hz is None else (float(band_hz[0]), float(band_hz[1]))
        self._plan = plan = make_plan(float(rate_hz), band, float(false_alarms_per_hour))
        self._announced: dict[int, tuple[Outline, Event]] = {}
        self._is_holding_back, self._has_ended = True, False

        self._streams: Records = np.zeros(1, state.STREAM)
        self._stream = stream = self._streams[0]
        stream["rate_hz"], stream["tick"], stream["grid"] = plan.rate_hz, plan.tick, plan.grid
        stream["low_hz"], stream["high_hz"] = plan.low_hz, plan.high_hz
        stream["is_early"] = early
        stream["look_ahead"] = SHORTEST_ZEROS_S * rate_hz + 64
        stream["clip_shift"] = max(5, int(rate_hz / 500).bit_length())
        stream["axes"], stream["part_count"] = 1, 1
        self._levels: Records = plan.new_levels()
        ring_size = int(self._levels["ring_size"].sum()) + len(plan.levels) * ring.MIRROR
        self._ring = np.zeros(ring_size, np.float32)
        self._trackers: Records = np.zeros((len(plan.levels), 2), state.TRACKER)
        self._parts: Records = np.zeros(state.MAX_PARTS, state.PART)
        tiles = (plan.tiles.copy(), plan.pulse_tiles.copy())
        self._memory = (
            self._streams,
            self._levels,
            self._ring,
            self._trackers,
            *tiles,
            self._parts,
        )

    @property
    def grid(self) -> int:
        """Runs that start a multiple of this many samples apart cut the sound alike."""
        return self._plan.grid

    @property
    def bad_samples(self) -> int:
        """How many samples were NaN or infinite, and so were muted."""
        return int(self._stream["bad_samples"])

    @property
    def settled_s(self) -> float:
        """No final event still to come starts before this."""
        if self._has_ended:
            return math.inf
        parts = self._parts[: self._stream["part_count"]]
        unseen = int(self._stream["now"]) - SETTLE_S * self._plan.rate_hz
        starts = (parts["start"] - parts["hop"])[parts["state"] != state.FREE]
        return min([unseen, *starts.tolist()]) / self._plan.rate_hz - 1.0

    def feed(self, samples: Floats) -> list[Event]:
        """Take the next samples, any number of them, and return the events now due."""
        if self._has_ended:
            raise OtolithError("the stream has been flushed; start a new one")
        samples = np.require(samples, np.float32, ["C", "W", "A"])
        if self._is_holding_back:
            held_back = int(HELD_BACK_S * self._plan.rate_hz)
            samples = samples[
                take_in(self._streams, self._levels, self._ring, samples, held_back) :
            ]
            if self._levels[0]["written"] < held_back:
                return []
            self._extend_edges()
            self._learn_noise(held_back - int(self._stream["look_ahead"]))
        return self._run(samples, state.NEVER)

    def flush(self) -> list[Event]:
        """End the stream, and return the final version of every event still open."""
        length = int(self._levels[0]["written"])
        had_ended, self._has_ended = self._has_ended, True
        if had_ended or not length:
            return []
        inspect_tail(self._stream, self._levels[0], self._ring)
        self._levels["length"] = -(-length // self._levels["step"])
        self._extend_edges()
        until = length + int((SETTLE_S + 2) * self._plan.rate_hz)
        if self._is_holding_back:
            self._learn_noise(until)
        return self._run(_NO_SAMPLES, until)

    def _extend_edges(self) -> None:
        scratch = np.empty(edges.SCRATCH_SHAPE)
        edges.extend(
            self._streams, self._levels, self._ring, scratch, self._is_holding_back, self._has_ended
        )

    def _learn_noise(self, until: int) -> None:
        """Run through the held-back sound for its noise alone, then go back to its start."""
        self._stream["learning"] = True
        advance(*self._memory, _NO_SAMPLES, until)
        self._stream["learning"], self._stream["now"], self._levels["next_frame"] = False, 0, 0
        self._trackers["quarters"], self._trackers["summed_frames"] = 0, 0
        for name in ("rows", "row_frames"):
            self._trackers[name][:, state.FLOOR] = self._trackers[name][:, state.TOTAL]
        self._is_holding_back = False

    def _run(self, samples: Floats, until: int) -> list[Event]:
        events: list[Event] = []
        while True:
            taken, is_due = advance(*self._memory, samples, until)
            if not is_due:
                return events
            samples = samples[taken:]
            events += self._collect()

    def _collect(self) -> list[Event]:
        table = self._parts[: self._stream["part_count"]]
        events = [
            self._version(
                parts[0].event,
                outline_of(parts, self._plan, self._levels),
                parts[0].due == state.FINAL_DUE,
            )
            for parts in due_events(table)
        ]
        table["state"][table["due"] == state.FINAL_DUE] = state.FREE
        table["due"] = state.NOTHING_DUE
        return events

    def _version(self, number: int, outline: Outline, final: bool) -> Event:
        earlier = self._announced.pop(number, None)
        if earlier and earlier[0] == outline:
            return replace(earlier[1], final=final)
        event = self._measure(number, outline, final)
        if not final:
            self._announced[number] = (outline, event)
        return event

    def _measure(self, number: int, outline: Outline, final: bool) -> Event:
        rate_hz = self._plan.rate_hz
        rough, origin_s = cut(outline, self._ring, self._levels)
        sound, peak_hz, snr_db = tighten(rough, outline, rate_hz)
        start_s, end_s = origin_s + sound.start_s, origin_s + sound.end_s
        low_hz, high_hz = sound.low_hz, sound.high_hz
        if outline.cut_start > outline.start:
            start_s = outline.start / rate_hz
        if outline.cut_end < outline.end:
            end_s = outline.end / rate_hz
        length_s = int(self._levels[0]["length"]) / rate_hz
        start_s = min(max(0.0, start_s), length_s - 1 / rate_hz)
        end_s = max(min(end_s, length_s), start_s + 1 / rate_hz)
        return Event(
            number=number,
            final=final,
            start_s=start_s,
            end_s=end_s,
            low_hz=low_hz,
            high_hz=high_hz,
            peak_hz=peak_hz,
            snr_db=snr_db,
            clipped=has_clipped(self._stream, int(start_s * rate_hz), int(end_s * rate_hz)),
            click_count=outline.train.count if outline.train else None,
            click_interval_s=outline.train.mean_interval / rate_hz if outline.train else None,
            sound=sound,
        )


def warm_up() -> None:
    """Compile or load every kernel now, so that live sound does not wait for it."""
    samples = np.random.default_rng(0).standard_normal(2_000, np.float32)
    samples[1_000] = 100
    detector = Detector(1_000)
    detector.feed(samples)
    detector.flush()
