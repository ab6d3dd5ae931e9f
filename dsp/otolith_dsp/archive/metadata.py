"""Times and serial numbers that recorders write in their files, and beside them."""

import re
import struct
from datetime import UTC, datetime, timedelta
from pathlib import Path

from otolith_dsp.archive.names import YEARS, Stamp, fixed_zone

# A SoundTrap log has a line for each sampling gap, and the times come last.
_MOST_LOG_BYTES = 1 << 24
_INFO_TAGS = {b"ICMT": "comment", b"IART": "artist", b"ICRD": "date"}
_ISO_TIME = re.compile(r"\d{4}-?\d\d-?\d\d[T ]\d\d:?\d\d:?\d\d([.,]\d+)?")
_AUDIOMOTH_TIME = re.compile(
    r"Recorded at (\d\d):(\d\d):(\d\d)(\.\d+)? (\d\d)/(\d\d)/(\d{4}) \((UTC[-+:\d]{0,6})\)"
)
_SERIAL = re.compile(r"(?:AudioMoth|icListen)[^\n]{0,40}")
_LOG_START = re.compile(r'SamplingStartTimeUTC="([^"]{1,40})"')
_LOG_EVENT = re.compile(r'<PROC_EVENT ID="(\d{1,9})">\s{0,99}<WavFileHandler ' + _LOG_START.pattern)
_LOG_AUDIO = re.compile(r'<CFG ID="(\d{1,9})"(?:(?!<CFG).){0,999}?<SUFFIX> ?wav', re.DOTALL)
# Older SoundTrap software wrote dates in the computer's own style.
_LOG_STYLES = [
    f"{date} {clock}"
    for date in ("%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%Y/%m/%d")
    for clock in ("%I:%M:%S %p", "%H:%M:%S")
]
_DAY = timedelta(days=1)
# bext's clock is cut to whole seconds, and is read a moment apart from its sample count.
_BEXT_SLACK = timedelta(seconds=2)


def info_tags(content: bytes) -> dict[str, str]:
    """The text of a LIST chunk, under soundfile's names."""
    tags, at = {}, 4
    while at + 8 <= len(content):
        name, size = struct.unpack_from("<4sI", content, at)
        if name in _INFO_TAGS:
            tags[_INFO_TAGS[name]] = _text(content[at + 8 : at + 8 + size])
        at += 8 + size
        at += content[at : at + 1] == b"\0"
    return tags


def guano_fields(content: bytes) -> dict[str, str]:
    lines = (line.partition(":") for line in _text(content).splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}


def serial_number(tags: dict[str, str], guano: dict[str, str]) -> str:
    match = _SERIAL.match(tags.get("artist", ""))
    return match[0] if match else guano.get("Serial", "")


def iso_stamp(text: str, source: str) -> Stamp | None:
    """None for a date with no time of day, too."""
    if not (match := _ISO_TIME.match(text := text.strip())):
        return None
    ending = text[match.end() :].strip()
    try:
        moment = datetime.fromisoformat(match[0]).replace(tzinfo=fixed_zone(ending))
    except ValueError:
        return None
    return Stamp(moment, source, bool(match[1])) if moment.year in YEARS else None


def audiomoth_stamp(comment: str) -> Stamp | None:
    if not (match := _AUDIOMOTH_TIME.search(comment)):
        return None
    hour, minute, second, fraction, day, month, year, zone = match.groups("")
    return iso_stamp(f"{year}-{month}-{day}T{hour}:{minute}:{second}{fraction}{zone}", "info")


def bext_stamp(content: bytes, rate_hz: int) -> Stamp | None:
    """The clock time, made exact by the count of samples since midnight where the two agree."""
    if len(content) < 346:
        return None
    date, clock = (re.sub(r"\D", "", _text(part)) for part in (content[320:330], content[330:338]))
    stamp = iso_stamp(f"{date}T{clock}", "bext")
    count = int.from_bytes(content[338:346], "little")
    if stamp and 0 < count < _DAY.total_seconds() * rate_hz:
        exact = stamp.moment.replace(hour=0, minute=0, second=0) + timedelta(
            seconds=count / rate_hz
        )
        if abs(exact - stamp.moment) <= _BEXT_SLACK or clock == "000000":
            return Stamp(exact, "bext", count % rate_hz > 0)
    return stamp


def log_stamp(path: Path, named: Stamp | None) -> Stamp | None:
    """From the SoundTrap log beside a file, which also has times for click and sensor files."""
    log = path.with_name(f"{path.stem}.log.xml")
    try:
        if not log.is_file():
            return None
        with log.open("rb") as file:
            text = file.read(_MOST_LOG_BYTES).decode(errors="replace")
    except OSError:
        return None
    starts = dict(reversed(_LOG_EVENT.findall(text)))
    audio, first = _LOG_AUDIO.search(text), _LOG_START.search(text)
    start = starts.get(audio[1]) if audio and starts else first and first[1]
    if not start:
        return None
    if stamp := iso_stamp(start, "log"):
        return stamp._replace(moment=stamp.moment.replace(tzinfo=UTC))
    readings = set()
    for style in _LOG_STYLES:
        try:
            moment = datetime.strptime(start, style)
        except ValueError:
            continue
        # The name settles which is the day and which the month.
        is_near = not named or abs(moment - named.moment.replace(tzinfo=None)) < _DAY
        if is_near and moment.year in YEARS:
            readings.add(moment)
    return Stamp(readings.pop().replace(tzinfo=UTC), "log") if len(readings) == 1 else None


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace").partition("\0")[0]
