"""Times in the names of files."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from pathlib import Path
from typing import NamedTuple

from otolith_dsp.errors import OtolithError

# Other digits in a name, such as a serial number, can look like a date outside these.
YEARS = range(1970, 2100)
# Only abbreviations with one meaning in common use: not CST, AST, BST or IST.
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "EST": -5}
_ZONE_HOURS |= {"EDT": -4, "AKST": -9, "AKDT": -8, "HST": -10, "CET": 1, "CEST": 2, "JST": 9}
_ZONE_HOURS |= {"AWST": 8, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?([0-5]\d))?", re.ASCII)
_MOST_OFFSET = timedelta(hours=14)
_NUMERIC_ZONE = r"(?:0\d|1[0-4])(?::?(?:00|30|45))"
_ZONE = (
    rf"[-_ ]?(?:UTC|GMT)[+-]\d\d?(?::?[0-5]\d)?|[-_ ]?(?:{'|'.join(_ZONE_HOURS)})|z|[-_ ]?utc"
    # After anything but an ISO time, a hyphen and four digits may be a counter or an end time.
    rf"|\+{_NUMERIC_ZONE}?|(?(iso)-{_NUMERIC_ZONE}|(?!))"
)
_CLOCK = r"(?P<H>\d\d)[-_:.h]?(?P<M>\d\d)[-_:.m]?(?P<S>\d\d)s?"
_ENDING = (
    r"(?:\.(?P<fraction>\d{1,9})|_(?P<ms>\d{3})(?=\Z|Z|[._]\D))?(?!\d)"
    rf"(?:(?P<zone>{_ZONE})(?![A-Za-z\d]))?"
)
_MONTH_AND_DAY = r"(?P<m>[01]\d)[-_.]?(?P<d>[0-3]\d)"
_SHORT_DATE = r"(?P<y>\d\d)(?P<m>[01]\d)(?P<d>[0-3]\d)(?P<iso>T)?"
_PATTERNS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"(?<!\d)(?P<y>(?:19|20)\d\d)[-_.]?{_MONTH_AND_DAY}(?:(?P<iso>T)|[-_$ .]{{0,3}})"
        + _CLOCK
        + _ENDING,
        # Two-digit years could be days, so only in SoundTrap's and HARP's own forms.
        rf"(?<=\d{{3}}[._]){_SHORT_DATE}(?=\d{{6}}){_CLOCK}{_ENDING}",
        rf"(?<!\d){_SHORT_DATE}[_-]{_CLOCK}(?=.*\.[xX]\Z){_ENDING}",
    )
]
_ZONE_NEXT = re.compile(rf"(?P<iso>(?!))?(?P<zone>{_ZONE})(?![A-Za-z\d])", re.ASCII)
# AudioMoth's first firmware: Unix time in hexadecimal, from 2016 on.
_HEXADECIMAL = re.compile(r"(?:5[7-9A-F]|6[0-9A-F])[0-9A-F]{6}")
_DIRECTIVES = dict.fromkeys("ymdHIMS", r"\d\d") | {"Y": r"\d{4}", "j": r"\d{3}", "s": r"\d{9,10}"}
_DIRECTIVES |= {"f": r"\d{1,6}", "b": "[A-Za-z]{3}", "B": "[A-Za-z]{3,9}", "p": "[AaPp][Mm]"}
_DIRECTIVES |= {"z": r"Z|[+-]\d\d:?\d\d", "Z": "[A-Z]{1,5}"}


class Stamp(NamedTuple):
    """`moment` is naive where no zone is stated. `is_fine` means finer than whole seconds."""

    moment: datetime
    source: str
    is_fine: bool = False


def fixed_zone(text: str) -> tzinfo | None:
    """From an abbreviation, or an offset such as -07:00 or UTC+2."""
    text = text.upper()
    if text in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[text]))
    if match := _OFFSET.fullmatch(text):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        if offset <= _MOST_OFFSET:
            return timezone(-offset if match[1] == "-" else offset)
    return None


def read_name(path: Path, time_format: str | None = None) -> tuple[Stamp | None, str]:
    """The time in a file's name, and the rest of the name, which tells recorders apart."""
    if time_format and (found := read_formatted(path, time_format)):
        return found
    stem = path.stem
    for pattern in _PATTERNS:
        for match in pattern.finditer(stem):
            if stamp := _stamp_of(match):
                # A second time is the file's end, and no part of the recorder's name.
                rest = _PATTERNS[0].sub("", stem[match.end() :])
                return stamp, f"{stem[: match.start()]} {rest}"
    if _HEXADECIMAL.fullmatch(stem) and (path.suffix == ".WAV" or not stem.isdigit()):
        return Stamp(datetime.fromtimestamp(int(stem, 16), UTC), "name", False), ""
    return None, stem


def _zone_of(token: str) -> tzinfo | None:
    """A token may begin with a separator."""
    return fixed_zone(token) or fixed_zone(token[1:])


def _stamp_of(match: re.Match[str]) -> Stamp | None:
    year, month, day, hour, minute, second = map(int, match.group(*"ymdHMS"))
    year += 2000 if len(match["y"]) == 2 else 0
    microsecond = int((match["fraction"] or match["ms"] or "").ljust(6, "0")[:6])
    zone = _zone_of(match["zone"] or "")
    try:
        moment = datetime(year, month, day, hour, minute, second, microsecond, zone)
    except ValueError:
        return None
    # Outside PAMGuard, three last digits may be a counter, which says nothing about joins.
    is_fine = bool(match["fraction"] or (match["ms"] and match.string.startswith("PAM")))
    return Stamp(moment, "name", is_fine) if year in YEARS else None


@cache
def format_pattern(time_format: str) -> re.Pattern[str]:
    """Finds a strptime format anywhere in a name."""
    parts = re.split(r"%(.?)", time_format)
    codes = parts[1::2]
    for code in codes:
        if code not in _DIRECTIVES or codes.count(code) > 1:
            known = " ".join(f"%{known}" for known in _DIRECTIVES)
            raise OtolithError(
                f"the time format {time_format!r} cannot use %{code}; it may use once each: {known}"
            )
    has = set(codes).intersection
    if not (has("s") or (has("Yy") and (has("j") or (has("mbB") and has("d"))) and has("HI"))):
        raise OtolithError(
            f"the time format {time_format!r} needs a year, a day and an hour, as in %Y%m%d_%H%M%S"
        )
    if has("I") and not has("p"):
        raise OtolithError(
            f"the time format {time_format!r} needs %p beside %I, or %H in its place"
        )
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = (f"(?P<{code}>{_DIRECTIVES[code]})" for code in codes)
    before, after = ("" if parts[0] else r"(?<!\d)"), ("" if parts[-1] else r"(?!\d)")
    return re.compile(before + "".join(parts) + after, re.ASCII)


def read_formatted(path: Path, time_format: str) -> tuple[Stamp, str] | None:
    """Each slash in the format takes in one more of the folders above the file."""
    text = "/".join(path.absolute().parts[-1 - time_format.count("/") :])
    for match in format_pattern(time_format).finditer(text):
        fields = match.groupdict()
        rest = text[match.end() :].removesuffix(path.suffix)
        zone = fixed_zone(fields.pop("Z", ""))
        if token := _ZONE_NEXT.match(rest):
            zone, rest = zone or _zone_of(token["zone"]), rest[token.end() :]
        try:
            if "s" in fields:
                moment = datetime.fromtimestamp(float(f"{fields['s']}.{fields.get('f', 0)}"), UTC)
            else:
                codes = " ".join(f"%{code}" for code in fields)
                moment = datetime.strptime(" ".join(fields.values()), codes)
        except ValueError:
            continue
        if moment.year in YEARS:
            stamp = Stamp(moment.replace(tzinfo=moment.tzinfo or zone), "name", "f" in fields)
            return stamp, f"{text[: match.start()]} {rest}"
    return None
