"""Drives soundfile over the bytes that hold audio."""

import os
from collections.abc import Iterator
from io import FileIO
from typing import Any

import numpy as np
import soundfile

from otolith_dsp.archive.layout import Layout
from otolith_dsp.arrays import Floats

# libsndfile's length for a stream that does not state one.
UNKNOWN_FRAMES = 2**63 - 1
# The longest Ogg page.
_OGG_PAGE_BYTES = 65_307
_OGG_LAST_PAGE = 4
# An MP3's first frame, which may hold its length, is shorter than this.
_MP3_HEAD_BYTES = 2048


class Decoder(soundfile.SoundFile):  # type: ignore[misc]
    """Reads through a copy of `file`'s descriptor, so the two share one position."""

    def __init__(self, file: FileIO, **raw: Any) -> None:
        if file.seekable():
            file.seek(0)
        super().__init__(os.dup(file.fileno()), **raw)

    def seekable(self) -> bool:
        """Or soundfile seeks after each read, which fails at the end of some FLAC files and
        loses the bits that MP3 frames borrow."""
        return False

    def floats(self, frames: int) -> Floats:
        if self.subtype == "PCM_16":
            # numpy scales 16-bit samples three times as fast as libsndfile does.
            return np.asarray(self.read(frames, "int16", always_2d=True) * np.float32(2**-15))
        return np.asarray(self.read(frames, "float32", always_2d=True))


def plain_blocks(
    file: FileIO, layout: Layout, frames: int, first: int, end: int
) -> Iterator[Floats]:
    """Uncompressed samples, decoded with no regard to the header."""
    encoding = layout.encoding
    with Decoder(
        file,
        format="RAW",
        samplerate=encoding.rate_hz,
        channels=encoding.channel_count,
        subtype=encoding.subtype,
        endian=encoding.endian,
    ) as decoder:
        for at in range(first, end, frames):
            file.seek(layout.data_start + at * encoding.frame_bytes)
            count = min(frames, end - at)
            if layout.fills_low_bytes:
                slots = decoder.read(count, dtype="int32", always_2d=True)
                block = (slots << 8).astype(np.float32) * np.float32(2**-31)
            else:
                block = decoder.floats(count)
            if not len(block):
                return
            yield block


def mp3_stated_bytes(file: FileIO) -> int | None:
    """The file's size by its Xing header. Without one, libsndfile's length is an estimate."""
    file.seek(start := after_tag(file))
    head = file.read(_MP3_HEAD_BYTES)
    at = max(head.find(b"Xing"), head.find(b"Info"))
    has_frames_and_bytes = at >= 0 and int.from_bytes(head[at + 4 : at + 8]) & 3 == 3
    return start + int.from_bytes(head[at + 12 : at + 16]) if has_frames_and_bytes else None


def ogg_is_closed(file: FileIO, size: int) -> bool:
    """Whether its last page is whole, and is marked as the last."""
    file.seek(max(size - _OGG_PAGE_BYTES, 0))
    _, mark, page = file.read(_OGG_PAGE_BYTES).rpartition(b"OggS\0")
    if not mark or len(page) < 22:
        return False
    body_start = 22 + page[21]
    return bool(page[0] & _OGG_LAST_PAGE) and len(page) >= body_start + sum(page[22:body_start])


def after_tag(file: FileIO) -> int:
    """Where the audio format begins, behind any ID3 tag."""
    file.seek(0)
    head = file.read(10)
    if head[:3] != b"ID3":
        return 0
    return 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))
