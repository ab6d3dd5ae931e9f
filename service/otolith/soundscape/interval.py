"""One row of levels."""

from dataclasses import dataclass
from typing import Any

# The preferred numbers by which the bands of each decade are known.
_NOMINAL = (10, 12.5, 16, 20, 25, 31.5, 40, 50, 63, 80)


@dataclass(frozen=True)
class IntervalLevels:
    """One channel from `start_s` to `end_s` of `file`; the end may lie in the files that follow.

    `spl_db` and `peak_db` are broadband, and `bands_db` are the decidecade bands centred on
    `bands_hz`. A level is None in digital silence, and for a band too narrow for the interval.
    """

    file: str | None
    channel: int
    start_s: float
    end_s: float
    time: str | None
    time_source: str | None
    level_unit: str
    clipped: bool
    spl_db: float | None
    peak_db: float | None
    bands_hz: list[float]
    bands_db: list[float | None]

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def nominal_hz(band: int) -> float:
    """What a band is called, counting from 0 at 10 Hz."""
    decade, step = divmod(band, 10)
    return float(_NOMINAL[step] * 10**decade)


def band_columns(count: int) -> list[str]:
    return [f"band_{nominal_hz(band):g}_hz" for band in range(count)]
