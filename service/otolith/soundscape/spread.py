"""Percentiles of any number of intervals, in fixed memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from otolith.soundscape.interval import IntervalLevels
from otolith_dsp.arrays import Floats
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


class Spread:
    """For how long each level held, in each channel and band."""

    def __init__(self) -> None:
        self._seconds: dict[tuple[int, str], list[dict[float, float]]] = {}
        self._longest_s = 0.0
        self._bands_hz: list[float] = []

    def add(self, row: IntervalLevels) -> None:
        if row.spl_db is None:
            return
        levels_db, duration_s = (row.spl_db, row.peak_db, *row.bands_db), row.duration_s
        tallies = self._seconds.setdefault((row.channel, row.level_unit), [])
        tallies += [{} for _ in range(len(levels_db) - len(tallies))]
        for tally, db in zip(tallies, levels_db, strict=False):
            if db is not None:
                tally[db] = tally.get(db, 0.0) + duration_s
        self._bands_hz = max(self._bands_hz, row.bands_hz, key=len)
        self._longest_s = max(self._longest_s, duration_s)

    def statistics(self) -> Iterator[Statistic]:
        for (channel, unit), tallies in sorted(self._seconds.items()):
            duration_s = round(sum(tallies[0].values()), 3)
            columns = map(self._column, tallies)
            for name, spl_db, peak_db, *bands_db in zip(STATISTICS, *columns, strict=True):
                bands = self._bands_hz[: len(bands_db)], bands_db
                yield Statistic(channel, name, duration_s, unit, spl_db, peak_db, *bands)

    def _column(self, tally: dict[float, float]) -> list[float | None]:
        if not tally:
            return [None] * len(STATISTICS)
        levels_db: Floats = np.array([*tally])
        seconds: Floats = np.array([*tally.values()])
        values = *percentiles_db(levels_db, seconds, self._longest_s), mean_db(levels_db, seconds)
        return [round(float(db), _DIGITS) for db in values]
