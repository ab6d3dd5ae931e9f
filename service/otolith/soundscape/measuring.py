"""Measures runs of recordings on several threads, and gives their intervals in order."""

import logging
import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from otolith.soundscape.interval import IntervalLevels
from otolith_dsp.archive.run import Run
from otolith_dsp.arrays import Floats
from otolith_dsp.errors import OtolithError
from otolith_dsp.levels.bands import SILENCE_DB, BandMeter, Levels
from otolith_dsp.levels.calibration import Calibration
from otolith_dsp.levels.spectrum import band_centres_hz
from otolith_dsp.sources.files import ProblemHandler
from otolith_dsp.sources.source import Take

INTERVAL_RANGE_S = 0.1, 86_400.0
# As for `detect`. More is mostly an array the wrong way round.
_MOST_CHANNELS = 32
_RATE_RANGE_HZ = 100, 2_000_000
# A leg is under a second's work, and its rows wait in memory for their turn.
_LEG_SAMPLES, _LEG_INTERVALS, _LEGS_AHEAD = 30_000_000, 200, 2
# Rounding then takes a twentieth of the 0.1 dB that the levels are good to.
_DIGITS = 2
# A band is resolved once the interval is this many times the inverse of its width.
_LEAST_TIME_BANDWIDTH, _WIDTH_SHARE = 1.0, 10**0.05 - 10**-0.05
# A FLAC frame that is lost is longer than this, and a sea never rests at zero so long.
_LEAST_ZEROS = 128


@dataclass(frozen=True)
class Choices:
    interval_s: float = 60.0
    channels: Sequence[int] | None = None
    calibration: Calibration = field(default_factory=Calibration)

    def __post_init__(self) -> None:
        shortest_s, longest_s = INTERVAL_RANGE_S
        if not shortest_s <= self.interval_s <= longest_s:
            raise OtolithError(
                f"an interval lasts from {shortest_s:g} to {longest_s:g} s: got {self.interval_s:g}"
            )
        if self.channels is not None and min(self.channels, default=0) < 1:
            raise OtolithError(f"channels count from 1, and one is needed: got {[*self.channels]}")

    def channels_of(self, rate_hz: float, channel_count: int) -> list[int]:
        """Refuses an input that cannot be measured as asked."""
        lowest_hz, highest_hz = _RATE_RANGE_HZ
        if not lowest_hz <= rate_hz <= highest_hz:
            raise OtolithError(
                f"levels need a sample rate from {lowest_hz} to {highest_hz} Hz: got {rate_hz:g}"
            )
        channels = sorted(set(self.channels or range(1, channel_count + 1)))
        if not 1 <= len(channels) <= _MOST_CHANNELS:
            raise OtolithError(
                f"{len(channels)} channels; from 1 to {_MOST_CHANNELS} can be measured at once,"
                " as (frames, channels)"
            )
        if channels[-1] > channel_count:
            raise OtolithError(f"there is no channel {channels[-1]}: the input has {channel_count}")
        self.calibration.check(channel_count)
        return channels


class _Leg(NamedTuple):
    """Whole intervals of a run, from number `skipped` and frame `first`."""

    run: Run
    skipped: int
    first: int
    end: int | None

    @property
    def samples(self) -> int:
        return ((self.end or self.run.frames or 0) - self.first) * self.run.channel_count


@dataclass
class Faults:
    """What went wrong on the way. `muted` counts bad samples by file."""

    problems: list[OtolithError] = field(default_factory=list)
    muted: Counter[str] = field(default_factory=Counter)

    def has_damaged(self, file: str | None) -> bool:
        return any(str(problem).startswith(f"{file}: ") for problem in self.problems)


def measure_take(
    take: Take, choices: Choices, faults: Faults, skipped: int = 0
) -> Iterator[IntervalLevels]:
    """Leaves out an interval in which zeros stand for damage, since it would read too low."""
    channels = choices.channels_of(take.rate_hz, take.channel_count)
    columns = [channel - 1 for channel in channels]
    meter = BandMeter(take.rate_hz, len(channels), choices.interval_s, skipped=skipped)
    can_be_damaged = take.run is not None and not take.run.is_pipe
    at = meter.first_frame(skipped)
    # A decoder may name its damage only after those zeros, so rows wait for the file's end.
    blanks: list[tuple[float, float, str | None]] = []
    waiting: list[Levels] = []

    def release() -> Iterator[IntervalLevels]:
        lost = [(from_s, to_s) for from_s, to_s, file in blanks if faults.has_damaged(file)]
        for levels in waiting:
            if not any(from_s < levels.end_s and levels.start_s < to_s for from_s, to_s in lost):
                yield from _rows(take, levels, channels, choices.calibration)
        done_s = waiting[-1].end_s if waiting else 0.0
        blanks[:] = [blank for blank in blanks if blank[1] > done_s]
        waiting.clear()

    for block in take.blocks:
        from_s, at, muted = at / take.rate_hz, at + len(block), meter.bad_samples
        file = take.place_at(from_s).file
        for first, end in _zero_runs(block) if can_be_damaged else ():
            begun_s, end_s = ((at - len(block) + frame) / take.rate_hz for frame in (first, end))
            if blanks and blanks[-1][1:] == (begun_s, file):
                begun_s = blanks.pop()[0]
            blanks.append((begun_s, end_s, file))
        waiting += meter.feed(block if len(columns) == take.channel_count else block[:, columns])
        faults.muted[file or "the array"] += meter.bad_samples - muted
        if waiting and not (blanks and blanks[-1][2] == file):
            yield from release()
    muted = meter.bad_samples
    waiting += meter.flush()
    faults.muted[take.place_at((at - 1) / take.rate_hz).file or "the array"] += (
        meter.bad_samples - muted
    )
    yield from release()


def _zero_runs(block: Floats) -> list[tuple[int, int]]:
    """The first and end frames of each long run of zeros in all channels."""
    if block[::_LEAST_ZEROS].any(axis=1).all():
        return []
    edges = np.flatnonzero(np.diff(~block.any(axis=1), prepend=False, append=False)).reshape(-1, 2)
    return [(first, end) for first, end in edges[np.diff(edges)[:, 0] >= _LEAST_ZEROS].tolist()]


def _rows(
    take: Take, levels: Levels, channels: Sequence[int], calibration: Calibration
) -> Iterator[IntervalLevels]:
    place, duration_s = take.place_at(levels.start_s), levels.end_s - levels.start_s
    centres_hz = band_centres_hz(take.rate_hz)
    bands_hz = [float(f"{hz:.4g}") for hz in centres_hz]
    unresolved = int((centres_hz * _WIDTH_SHARE * duration_s < _LEAST_TIME_BANDWIDTH).sum())
    for at, channel in enumerate(channels):
        offset_db, unit = calibration.of_channel(channel)
        spl_db, peak_db, *bands_db = (
            round(float(db) + offset_db, _DIGITS) if db > SILENCE_DB else None
            for db in (levels.spl_db[at], levels.peak_db[at], *levels.db[at])
        )
        bands_db[:unresolved] = [None] * unresolved
        span_s = round(place.seconds, 6), round(place.seconds + duration_s, 6)
        where = place.file, channel, *span_s, place.time, place.time_source
        yield IntervalLevels(*where, unit, levels.clipped[at], spl_db, peak_db, bands_hz, bands_db)


def measure_runs(
    runs: Sequence[Run],
    choices: Choices,
    on_problem: ProblemHandler,
    threads: int = 1,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Generator[IntervalLevels, None, None]:
    """`on_progress` takes the samples done. No row depends on the number of `threads`."""
    done, muted = 0, Counter[str]()
    told: set[str] = set()
    for leg, rows, faults in _results(_legs(runs, choices, on_problem), choices, threads):
        for count, row in enumerate(rows, 1):
            yield row
            heard = count * choices.interval_s * leg.run.rate_hz
            on_progress(done + min(heard, leg.samples))
        done += leg.samples
        muted += faults.muted
        if leg.end is None:
            warn_of_muted(muted)
            muted.clear()
        # Several legs may meet damage in one file.
        for problem in faults.problems:
            if str(problem) not in told:
                told.add(str(problem))
                on_problem(problem)


def warn_of_muted(muted: Counter[str]) -> None:
    for file, count in (+muted).items():
        text = "%s: %d NaN or infinite samples were muted"
        logging.getLogger("otolith").warning(text, file, count)


def _legs(runs: Sequence[Run], choices: Choices, on_problem: ProblemHandler) -> Iterator[_Leg]:
    for run in runs:
        try:
            choices.channels_of(run.rate_hz, run.channel_count)
        except OtolithError as error:
            for file in dict.fromkeys(piece.file for piece in run.pieces):
                on_problem(OtolithError(f"{file}: {error}"))
            continue
        skipped = first = 0
        if run.can_split and run.frames is not None:
            grid = BandMeter(run.rate_hz, 1, choices.interval_s)
            step = math.ceil(_LEG_SAMPLES / grid.first_frame(1) / run.channel_count)
            step = min(step, _LEG_INTERVALS)
            while (end := grid.first_frame(skipped + step)) < run.frames:
                yield _Leg(run, skipped, first, end)
                skipped, first = skipped + step, end
        yield _Leg(run, skipped, first, None)


def _results(
    legs: Iterable[_Leg], choices: Choices, threads: int
) -> Iterator[tuple[_Leg, Iterable[IntervalLevels], Faults]]:
    """Threads are enough: decoding and transforms run outside Python's lock."""
    is_over = threading.Event()

    def rows(leg: _Leg, faults: Faults) -> Iterator[IntervalLevels]:
        take = leg.run.take(leg.first, leg.end, on_problem=faults.problems.append)
        blocks = takewhile(lambda _: not is_over.is_set(), take.blocks)
        return measure_take(replace(take, blocks=blocks), choices, faults, leg.skipped)

    ahead: deque[tuple[_Leg, Future[list[IntervalLevels]], Faults]] = deque()

    def collect(left: int) -> Iterator[tuple[_Leg, Iterable[IntervalLevels], Faults]]:
        while len(ahead) > left:
            leg, future, faults = ahead.popleft()
            yield leg, future.result(), faults

    with ThreadPoolExecutor(threads) as pool:
        try:
            for leg in legs:
                faults, run = Faults(), leg.run
                length_s = math.inf if run.frames is None else run.frames / run.rate_hz
                is_bounded = run.can_split or length_s <= _LEG_INTERVALS * choices.interval_s
                if threads > 1 and is_bounded and not run.is_pipe:
                    ahead.append((leg, pool.submit(list, rows(leg, faults)), faults))
                    yield from collect(_LEGS_AHEAD * threads)
                else:
                    yield from collect(0)
                    yield leg, rows(leg, faults), faults
            yield from collect(0)
        finally:
            is_over.set()
