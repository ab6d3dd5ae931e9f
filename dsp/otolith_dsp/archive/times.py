"""When a recording began: which of its stamps to believe, and in which zone."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo

from otolith_dsp.archive.names import Stamp, fixed_zone, format_pattern
from otolith_dsp.errors import OtolithError

_SECOND = timedelta(seconds=1)
# Two stamps of one moment in different zones lie a whole number of these apart, and under a day.
_ZONE_STEP_S, _DAY_S = 900, 86_400
# A recorder names its file a moment before or after it stamps it.
_SLACK_S = 2


@dataclass(frozen=True)
class Clocks:
    """What the user says of recorders' clocks.

    `time_format` is how names spell a time, in strptime's codes. `timezone` is a name such as
    Europe/Oslo or an offset such as -08:00, for times that state no zone.
    """

    time_format: str | None = None
    timezone: str | None = None

    def __post_init__(self) -> None:
        if self.time_format is not None:
            format_pattern(self.time_format)
        if self.timezone is not None:
            _zone(self.timezone)

    def in_utc(self, moment: datetime) -> datetime:
        """It stays naive with no zone given, and in an hour that the zone repeats or skips."""
        if moment.tzinfo is None:
            if self.timezone is None:
                return moment
            zoned = moment.replace(tzinfo=_zone(self.timezone))
            if zoned.utcoffset() != zoned.replace(fold=1).utcoffset():
                return moment
            moment = zoned
        return moment.astimezone(UTC)


@cache
def _zone(name: str) -> tzinfo:
    # CET is also the name of a zone with summer time, but in a file's name it is an offset.
    if zone := fixed_zone(name):
        return zone
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise OtolithError(
            f"the time zone {name!r} is not known;"
            " give a name such as UTC or America/Vancouver, or an offset such as -08:00"
        ) from error


def best_stamp(
    recorded: list[Stamp | None], edited: list[Stamp | None], named: Stamp | None
) -> Stamp | None:
    """The first that states its zone, or else the first.

    Only recorders write those in `recorded`. Audio editors put the day of an export in those of
    `edited`, which therefore count only where the name does not contradict them.
    """
    believed = [stamp for stamp in edited if stamp and (not named or _agree(stamp, named))]
    stamps = [stamp for stamp in (*recorded, *believed, named) if stamp]
    if not stamps:
        return None
    best = next((stamp for stamp in stamps if stamp.moment.tzinfo), stamps[0])
    for stamp in () if best.is_fine else stamps:
        moment = stamp.moment.replace(tzinfo=stamp.moment.tzinfo or best.moment.tzinfo)
        if (stamp.is_fine or moment.microsecond) and abs(moment - best.moment) < _SECOND:
            return stamp._replace(moment=moment)
    return best


def _agree(one: Stamp, other: Stamp) -> bool:
    apart = one.moment.replace(tzinfo=None) - other.moment.replace(tzinfo=None)
    apart_s = abs(apart.total_seconds())
    return apart_s < _DAY_S and (apart_s + _SLACK_S) % _ZONE_STEP_S <= 2 * _SLACK_S
