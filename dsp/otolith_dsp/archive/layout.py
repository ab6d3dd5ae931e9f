"""Where a chunked file's samples really lie, whatever its header says."""

import math
import struct
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

import numpy as np

from otolith_dsp.archive.chunks import Chunk, Container, dialect_of
from otolith_dsp.errors import OtolithError

# From below seismic hydrophones to above the fastest click recorders.
LOWEST_RATE_HZ, HIGHEST_RATE_HZ = 50, 2_000_000
# Beyond the largest towed arrays; each channel costs a detector's memory.
MOST_CHANNELS = 256
# What ffmpeg, sox and arecord state when they write to a pipe and cannot know the size.
_STREAMED_SIZES = frozenset({0xFFFFFFFF, 0x7FFFFFFF, 0x80000000, 0x7FFFF000, 2**63 - 25})
_SIZE_WRAP = 1 << 32
# The most that is read of each chunk that we use. A HARP table has up to 65,535 rows of 32 bytes.
_WANTED_BYTES = {b"fmt ": 40, b"COMM": 22, b"ds64": 16, b"bext": 346}
_WANTED_BYTES |= {b"guan": 1 << 16, b"LIST": 1 << 16, b"harp": 56 + (32 << 16)}
_EXTENSIBLE = 0xFFFE
_INTEGERS = {2: "PCM_16", 3: "PCM_24", 4: "PCM_32"}
_WAV_SUBTYPES = {1: {1: "PCM_U8", **_INTEGERS}, 3: {4: "FLOAT", 8: "DOUBLE"}}
_WAV_SUBTYPES |= {6: {1: "ALAW"}, 7: {1: "ULAW"}}


class Encoding(NamedTuple):
    """`subtype` and `endian` are soundfile's names. A compressed encoding has no subtype."""

    rate_hz: int
    channel_count: int
    subtype: str | None
    endian: str
    sample_bytes: int
    has_spare_byte: bool = False

    @property
    def frame_bytes(self) -> int:
        return self.sample_bytes * self.channel_count


@dataclass(frozen=True)
class Layout:
    """`stated_bytes` differs from `data_bytes` only where the header is wrong.

    `notes` holds the content of the chunks that may say when the recording began.
    """

    encoding: Encoding
    data_start: int
    data_bytes: int
    stated_bytes: int
    fills_low_bytes: bool = False
    notes: dict[bytes, bytes] = field(default_factory=dict)


def check_claims(rate_hz: float, channel_count: int) -> None:
    if not LOWEST_RATE_HZ <= rate_hz <= HIGHEST_RATE_HZ:
        raise OtolithError(
            f"its header claims a sample rate of {rate_hz:.10g} Hz;"
            f" files of {LOWEST_RATE_HZ} to {HIGHEST_RATE_HZ} Hz can be read"
        )
    if not 1 <= channel_count <= MOST_CHANNELS:
        raise OtolithError(
            f"its header claims {channel_count} channels; 1 to {MOST_CHANNELS} can be read"
        )


def read_layout(file: BinaryIO, size: int) -> Layout | None:
    """None for a file that is not made of chunks."""
    dialect = dialect_of(file.read(28))
    if dialect is None:
        return None
    container = Container(file, size, dialect)
    notes: dict[bytes, bytes] = {}
    data = _collect(container, dialect.first_chunk, notes)
    if data is None:
        raise OtolithError("not readable as audio (its header is cut or damaged)")
    start, stated = data.start, data.size
    if data.name == b"SSND":
        skipped = 8 + int.from_bytes(container.read(start, 4))
        start, stated = start + skipped, max(stated - skipped, 0)
    is_streamed = data.size in _STREAMED_SIZES
    if data.size == _SIZE_WRAP - 1 and len(notes.get(b"ds64", b"")) == 16:
        stated, is_streamed = int.from_bytes(notes[b"ds64"][8:], "little"), False
    held, is_as_stated = _audio_bytes(container, start, stated)
    _collect(container, container.after(start + held), notes)
    encoding = _encoding(notes, dialect.order)
    # Less than a frame more or less is no sound.
    if is_as_stated or is_streamed or abs(held - stated) < encoding.frame_bytes:
        stated = held
    is_low = encoding.has_spare_byte and _fills_low_bytes(container, start, held)
    return Layout(encoding, start, held, stated, is_low, notes)


def _collect(container: Container, start: int, notes: dict[bytes, bytes]) -> Chunk | None:
    """Notes the chunks up to the one with the audio, and returns that."""
    for chunk in container.chunks(start):
        if chunk.name in (b"data", b"SSND"):
            return chunk
        if chunk.name in _WANTED_BYTES and chunk.name not in notes:
            if chunk.name == b"LIST" and container.read(chunk.start, 4) != b"INFO":
                continue
            count = min(chunk.size, _WANTED_BYTES[chunk.name])
            notes[chunk.name] = container.read(chunk.start, count)
    return None


def _audio_bytes(container: Container, start: int, stated: int) -> tuple[int, bool]:
    """How many there are, and whether the header says as much."""
    room = max(container.size - start, 0)
    if stated <= room:
        # Past 4 GiB, a 32-bit size holds only the remainder.
        unwrapped = stated + (room - stated) // _SIZE_WRAP * _SIZE_WRAP
        for count in (stated, unwrapped):
            if container.holds_no_audio_from(start + count):
                return count, True
        if 0 < stated == unwrapped and container.is_blank_from(start + stated):
            return stated, True
    return max(container.start_of_trailing_chunks(start) - start, 0), False


def _encoding(notes: dict[bytes, bytes], order: str) -> Encoding:
    if len(notes.get(b"fmt ", b"")) >= 16:
        return _wav_encoding(notes[b"fmt "], order)
    if len(notes.get(b"COMM", b"")) >= 18:
        return _aiff_encoding(notes[b"COMM"])
    raise OtolithError("not readable as audio (its header does not give the format)")


def _wav_encoding(content: bytes, order: str) -> Encoding:
    fields = "<HHIIHH" if order == "little" else ">HHIIHH"
    tag, channels, rate_hz, bytes_per_s, frame_bytes, bits = struct.unpack_from(fields, content)
    check_claims(rate_hz, channels)
    if tag == _EXTENSIBLE and len(content) >= 26:
        (tag,) = struct.unpack_from(fields[:2], content, 24)
    has_spare_byte = (tag, bits, frame_bytes) == (1, 24, 4 * channels)
    width = 4 if has_spare_byte else math.ceil(bits / 8)
    subtype = _WAV_SUBTYPES.get(tag, {}).get(width)
    # Careless writers get one of these two wrong, but not both.
    if subtype and frame_bytes != width * channels and bytes_per_s != width * channels * rate_hz:
        raise OtolithError(
            f"its header claims {channels} channels of {bits} bits in frames of {frame_bytes} bytes"
        )
    return Encoding(rate_hz, channels, subtype, order.upper(), width, has_spare_byte)


def _aiff_encoding(content: bytes) -> Encoding:
    channels, _, bits, exponent, mantissa = struct.unpack_from(">HIHHQ", content)
    # An 80-bit float, held to what a double can show.
    rate_hz = math.ldexp(mantissa, min(exponent - 16383 - 63, 900))
    check_claims(rate_hz, channels)
    compression, width = content[18:].lower(), math.ceil(bits / 8)
    subtype = None
    if compression in (b"", b"none", b"twos", b"sowt"):
        subtype = {1: "PCM_S8", **_INTEGERS}.get(width)
    elif compression in (b"fl32", b"fl64"):
        subtype, width = ("FLOAT", 4) if compression == b"fl32" else ("DOUBLE", 8)
    endian = "LITTLE" if compression == b"sowt" else "BIG"
    return Encoding(round(rate_hz), channels, subtype, endian, width)


def _fills_low_bytes(container: Container, start: int, count: int) -> bool:
    """The standard puts 24 bits at the top of a 4-byte slot, and ALSA at the bottom."""
    places = range(0, count - 3, max(count // 256, 1024) * 4)
    probes = [container.read(start + at, min(4096, (count - at) // 4 * 4)) for at in places]
    slots = np.frombuffer(b"".join(probes), np.uint8).reshape(-1, 4)
    if container.dialect.order == "big":
        slots = slots[:, ::-1]
    # Quiet samples at the top also leave the last byte 0 or 255, but not 0 throughout.
    is_zero_padded = not slots[:, 3].any() and slots[:, 2].max(initial=0) > 127
    if not (slots[:, 0].any() or is_zero_padded):
        return False
    if np.isin(slots[:, 3], (0, 255)).all():
        return True
    raise OtolithError("its header claims 24-bit samples, but they fill 32 bits")
