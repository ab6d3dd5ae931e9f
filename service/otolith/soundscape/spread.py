"""Percentiles of any number of intervals, in fixed memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from otolith.soundscape.interval import IntervalLevels
from otolith_dsp.levels.percentiles import PERCENTS, mean_db, percentiles_db

STATISTICS = (*(f"p{percent}" for percent in PERCENTS), "mean")
# Rows are rounded to a hundredth of a decibel, so counting each value loses nothing.
_DIGITS = 2


class Statistic(NamedTuple):
    """`statistic` is one of `STATISTICS`, over the `duration_s` in which the channel had sound."""

    channel: int
    statistic: str
    duration_s: float
    level_unit: str
    spl_db: float | None
    peak_db: float | None
    bands_hz: list[float]
    bands_db: list[float | None]


class _Tally:
    def __init__(self) -> None:
        self.seconds: dict[float, float] = {}
        self._longest_s = 0.0

    def add(self, db: float, duration_s: float) -> None:
        self.seconds[db] = self.seconds.get(db, 0.0) + duration_s
        self._longest_s = max(self._longest_s, duration_s)

    def statistics(self) -> list[float | None]:
        if not self.seconds:
            return [None] * len(STATISTICS)
        levels_db, seconds = np.array([*self.seconds.items()]).T
        values = *percentiles_db(levels_db, seconds, self._longest_s), mean_db(levels_db, seconds)
        return [round(float(db), _DIGITS) for db in values]


class Spread:
    """For how long each level held, in each channel and band."""

    def __init__(self) -> None:
        self._seconds: dict[tuple[int, str], list[_Tally]] = {}
        self._bands_hz: list[float] = []

    def add(self, row: IntervalLevels) -> None:
        if row.spl_db is None:
            return
        levels_db, duration_s = (row.spl_db, row.peak_db, *row.bands_db), row.duration_s
        tallies = self._seconds.setdefault((row.channel, row.level_unit), [])
        tallies += [_Tally() for _ in range(len(levels_db) - len(tallies))]
        for tally, db in zip(tallies, levels_db, strict=False):
            if db is not None:
                tally.add(db, duration_s)
        self._bands_hz = max(self._bands_hz, row.bands_hz, key=len)

    def statistics(self) -> Iterator[Statistic]:
        for (channel, unit), tallies in sorted(self._seconds.items()):
            duration_s = round(sum(tallies[0].seconds.values()), 3)
            columns = map(_Tally.statistics, tallies)
            for name, spl_db, peak_db, *bands_db in zip(STATISTICS, *columns, strict=True):
                bands = self._bands_hz[: len(bands_db)], bands_db
                yield Statistic(channel, name, duration_s, unit, spl_db, peak_db, *bands)
