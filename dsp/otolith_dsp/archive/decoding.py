"""Drives soundfile over the bytes that hold audio, and around those that are damaged."""

import os
from bisect import bisect_left
from collections.abc import Iterator
from io import FileIO
from typing import Any

import numpy as np
import soundfile

from otolith_dsp.archive.layout import Layout
from otolith_dsp.arrays import Floats

# libsndfile's length for a stream that does not state one.
UNKNOWN_FRAMES = 2**63 - 1
# A block's header, one constant sample and a checksum.
_LEAST_FLAC_BLOCK_BYTES = 10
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


def flac_cells(
    file: FileIO, cell_frames: int, first: int, stated_frames: int
) -> Iterator[tuple[int, Floats | None]]:
    """Each FLAC block from the one that holds `first`, with its place; None where damage begins.

    Blocks are decoded one at a time, so that the same ones are lost wherever reading starts.
    """
    at: int | None = first - first % cell_frames
    while at is not None:
        try:
            with Decoder(file) as decoder:
                if at:
                    decoder.seek(at)
                while len(cell := decoder.floats(cell_frames)):
                    yield at, cell
                    at += len(cell)
            if at >= stated_frames or stated_frames == UNKNOWN_FRAMES:
                return
        except soundfile.LibsndfileError:
            pass
        yield at, None
        end = min(stated_frames, flac_most_frames(file))
        at = _next_readable(file, range(at + cell_frames, end, cell_frames))


def _next_readable(file: FileIO, places: range) -> int | None:
    """Strides double, as each try in a long hole has to search through it."""
    bad, index = -1, 0
    while bad < len(places) - 1:
        if is_readable_at(file, places[index]):
            found = bisect_left(
                places, True, bad + 1, index, key=lambda at: is_readable_at(file, at)
            )
            return places[found]
        bad, index = index, min(2 * index + 1, len(places) - 1)
    return None


def is_readable_at(file: FileIO, frame: int) -> bool:
    try:
        with Decoder(file) as decoder:
            decoder.seek(frame)
            return len(decoder.floats(1)) == 1
    except soundfile.LibsndfileError:
        return False


def flac_cell_frames(file: FileIO) -> int:
    """The block size that the encoder states."""
    file.seek(_after_tag(file) + 10)
    return max(int.from_bytes(file.read(2)), 16)


def flac_most_frames(file: FileIO) -> int:
    """What a file of this size could hold, were it all silence."""
    return file.seek(0, os.SEEK_END) // _LEAST_FLAC_BLOCK_BYTES * flac_cell_frames(file)


def mp3_stated_bytes(file: FileIO) -> int | None:
    """The file's size by its Xing header. Without one, libsndfile's length is an estimate."""
    file.seek(start := _after_tag(file))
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


def _after_tag(file: FileIO) -> int:
    file.seek(0)
    head = file.read(10)
    if head[:3] != b"ID3":
        return 0
    return 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))
