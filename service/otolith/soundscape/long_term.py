"""Levels over any length of time, gathered into a fixed number of columns."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from otolith.soundscape.interval import IntervalLevels
from otolith_dsp.archive.run import Run
from otolith_dsp.arrays import Floats
from otolith_dsp.levels.spectrum import band_centres_hz

# Between half of these and all are in use, which is at most one for each pixel.
_COLUMNS = 1200
# Times are whole milliseconds, so less than this of a column is rounding and not sound.
_ROUNDING_S = 0.002


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class LongTerm:
    """Where every recording has a date, `origin_s` is the first since 1970, and gaps stay empty.

    Otherwise it is None, and the recordings lie end to end.
    """

    def __init__(self, runs: Sequence[Run], interval_s: float) -> None:
        times = [piece.start_time for run in runs for piece in run.pieces]
        known = [time for time in times if time is not None]
        self.origin_s = min(map(_seconds, known)) if known and len(known) == len(times) else None
        self.is_zoned = all(time.tzinfo for time in known)
        self.band_count = max((len(band_centres_hz(run.rate_hz)) for run in runs), default=0)
        self.units: dict[int, str] = {}
        self.end_s = 0.0
        # Columns begin narrow and double, always keeping in step with the intervals.
        self.column_s = interval_s / 2 ** math.ceil(math.log2(interval_s / 0.01))
        self._file_starts_s: dict[str | None, float] = {}
        laid_s = 0.0
        for run in runs:
            for piece in run.pieces:
                if piece.file not in self._file_starts_s:
                    self._file_starts_s[piece.file] = laid_s
                    laid_s += (piece.file_frames or 0) / run.rate_hz
        # By channel: energy and seconds, each as (columns, broadband and bands); and peaks.
        self._sums: dict[int, Floats] = {}
        self._peaks_db: dict[int, Floats] = {}

    def add(self, row: IntervalLevels) -> None:
        start_s = self._file_starts_s[row.file] + row.start_s
        if self.origin_s is not None and row.time:
            start_s = max(0.0, _seconds(datetime.fromisoformat(row.time)) - self.origin_s)
        end_s = start_s + row.duration_s
        self.end_s = max(self.end_s, end_s)
        while self.end_s > _COLUMNS * self.column_s:
            self._halve()
        if row.channel not in self._sums:
            self.units[row.channel] = row.level_unit
            self._sums[row.channel] = np.zeros((2, _COLUMNS, 1 + self.band_count))
            self._peaks_db[row.channel] = np.full(_COLUMNS, np.nan)
        if row.peak_db is None or row.duration_s <= 2 * _ROUNDING_S:
            return
        first = int((start_s + _ROUNDING_S) / self.column_s)
        end = int((end_s - _ROUNDING_S) / self.column_s) + 1
        seconds = np.diff((np.arange(first, end + 1) * self.column_s).clip(start_s, end_s))
        power = 10 ** (np.array([row.spl_db, *row.bands_db], float) / 10)
        terms = np.array([np.nan_to_num(power), np.isfinite(power)])
        self._sums[row.channel][:, first:end, : len(power)] += terms[:, None] * seconds[:, None]
        peaks_db = self._peaks_db[row.channel][first:end]
        np.fmax(peaks_db, row.peak_db, out=peaks_db)

    def levels_db(self, channel: int) -> tuple[Floats, Floats, Floats]:
        """By column: the mean broadband level, the peak, and the bands. NaN is no sound."""
        count = math.ceil(self.end_s / self.column_s)
        energies, seconds = self._sums[channel][:, :count]
        with np.errstate(invalid="ignore", divide="ignore"):
            means_db = 10 * np.log10(energies / seconds)
        return means_db[:, 0], self._peaks_db[channel][:count], means_db[:, 1:]

    def _halve(self) -> None:
        self.column_s *= 2
        half = _COLUMNS // 2
        for sums, peaks_db in zip(self._sums.values(), self._peaks_db.values(), strict=True):
            sums[:, :half], sums[:, half:] = sums[:, ::2] + sums[:, 1::2], 0
            peaks_db[:half], peaks_db[half:] = np.fmax(peaks_db[::2], peaks_db[1::2]), np.nan
