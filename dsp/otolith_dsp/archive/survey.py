"""What a file's header and name say of its stretches of sound, and of their recorder."""

import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from otolith_dsp.archive import metadata
from otolith_dsp.archive.audio import AudioFile
from otolith_dsp.archive.names import Stamp, read_name
from otolith_dsp.archive.run import Piece
from otolith_dsp.archive.segments import Segment, harp_segments, triggered_segments
from otolith_dsp.archive.times import Clocks, best_stamp
from otolith_dsp.errors import OtolithError
from otolith_dsp.sources.files import ProblemHandler

_TRIGGERED_NAME = re.compile(r"\d{8}_\d{6}T\Z")
_SEPARATORS = re.compile(r"[\W_]+")


@dataclass(frozen=True, slots=True)
class Entry:
    """A piece, with what decides whether it follows another.

    `order` is its file's place among those given. `dial_time` is what the recorder's own clock
    showed, which compares with a neighbour's when only one of the two has a zone.
    """

    piece: Piece
    order: int
    path: Path
    recorder: str
    rate_hz: int
    channel_count: int
    can_seek: bool
    dial_time: datetime | None
    is_fine: bool
    is_cut: bool


def survey(audio: AudioFile, order: int, clocks: Clocks, on_problem: ProblemHandler) -> list[Entry]:
    path, frames = audio.path, audio.frames
    if fault := audio.fault:
        on_problem(fault)
    if frames == 0:
        return []
    named, rest_of_name = read_name(path, clocks.time_format)
    stamp, serial = _stamp_and_serial(audio, named)
    try:
        segments = _segments(audio, stamp)
    except OtolithError as error:
        on_problem(OtolithError(f"{path}: {error}"))
        segments = [Segment(0, frames or 0, None)]
    recorder = _SEPARATORS.sub(" ", f"{rest_of_name} {serial}").strip().lower()
    entries = []
    for first, end, stamp in segments:
        start = stamp and clocks.in_utc(stamp.moment)
        if start and clocks.timezone and not start.tzinfo and not first:
            on_problem(
                OtolithError(
                    f"{path}: {clocks.timezone} repeats or skips {start}, so that time is given"
                    " with no zone; for a clock that ignores summer time, give its offset instead"
                )
            )
        dial = named if named and stamp and stamp.source == "log" else stamp
        piece = Piece(
            str(path), first, frames and end - first, frames, start, stamp and stamp.source
        )
        entries.append(
            Entry(
                piece,
                order,
                path,
                recorder,
                audio.rate_hz,
                audio.channel_count,
                audio.can_seek,
                dial_time=dial and dial.moment.replace(tzinfo=None),
                is_fine=bool(stamp and stamp.is_fine),
                is_cut=audio.is_cut and end == frames,
            )
        )
    return entries


def _stamp_and_serial(audio: AudioFile, named: Stamp | None) -> tuple[Stamp | None, str]:
    notes = audio.layout.notes if audio.layout else {}
    tags = audio.tags | metadata.info_tags(notes.get(b"LIST", b""))
    guano = metadata.guano_fields(notes.get(b"guan", b""))
    dated = metadata.iso_stamp(tags.get("date", ""), "info")
    recorded = [
        metadata.log_stamp(audio.path, named),
        metadata.iso_stamp(guano.get("Timestamp", ""), "guano"),
        metadata.audiomoth_stamp(tags.get("comment", "")),
        dated if "icListen" in tags.get("artist", "") else None,
    ]
    edited = [metadata.bext_stamp(notes.get(b"bext", b""), audio.rate_hz), dated]
    return best_stamp(recorded, edited, named), metadata.serial_number(tags, guano)


def _segments(audio: AudioFile, stamp: Stamp | None) -> list[Segment]:
    layout, frames = audio.layout, audio.frames or 0
    if layout and layout.encoding.subtype:
        if b"harp" in layout.notes:
            return harp_segments(layout, frames)
        is_audiomoth = (layout.encoding.subtype, audio.channel_count) == ("PCM_16", 1)
        if stamp and is_audiomoth and _TRIGGERED_NAME.search(audio.path.stem):
            return triggered_segments(audio.path, layout, stamp)
    return [Segment(0, frames, stamp)]
