"""Walks the chunks of WAV, RF64, W64 and AIFF files, trusting no size that they state."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Literal, NamedTuple

# Real files have a dozen; the cap makes a file of nothing but chunk headers quick to refuse.
MOST_CHUNKS = 1000
# Editors and recorders append a few kilobytes of notes at most.
_TAIL_BYTES = 1 << 16
_KNOWN_NAMES = frozenset(
    b"fmt ,data,ds64,fact,LIST,list,JUNK,junk,PAD ,FLLR,PEAK,bext,iXML,axml,_PMX,cue ,smpl,guan,"
    b"wamd,harp,id3 ,ID3 ,COMM,SSND,MARK,INST,ANNO,NAME,AUTH,COMT,APPL".split(b",")
)
_NAME_AHEAD = re.compile(rb"(?=[A-Za-z_][\w ]{3})")
# Taggers add these to the end of any file, with no chunk around them.
_TAGS = (b"ID3\x02\0", b"ID3\x03\0", b"ID3\x04\0", b"APETAGEX")
_ID3V1_BYTES = 128


class Chunk(NamedTuple):
    name: bytes
    start: int  # of its content
    size: int


class Dialect(NamedTuple):
    first_chunk: int
    name_bytes: int
    size_bytes: int
    order: Literal["little", "big"]
    alignment: int
    size_counts_header: bool = False


_RIFF = Dialect(12, 4, 4, "little", 2)
_IFF = Dialect(12, 4, 4, "big", 2)
_W64 = Dialect(40, 16, 8, "little", 8, size_counts_header=True)


def dialect_of(head: bytes) -> Dialect | None:
    if head[:4] in (b"RIFF", b"RF64", b"BW64") and head[8:12] == b"WAVE":
        return _RIFF
    if head[:4] + head[8:12] in (b"RIFXWAVE", b"FORMAIFF", b"FORMAIFC"):
        return _IFF
    return _W64 if head[:4] + head[24:28] == b"riffwave" else None


def _is_name(name: bytes) -> bool:
    return name.isascii() and name.decode().isprintable()


@dataclass(frozen=True)
class Container:
    file: BinaryIO
    size: int
    dialect: Dialect

    def read(self, start: int, count: int) -> bytes:
        if not 0 <= start < self.size:
            return b""
        self.file.seek(start)
        return self.file.read(count)

    def chunks(self, start: int) -> Iterator[Chunk]:
        for _ in range(MOST_CHUNKS):
            if (chunk := self._chunk_at(start)) is None:
                return
            yield chunk
            start = self.after(chunk.start + chunk.size)

    def after(self, end: int) -> int:
        """Where the next chunk begins. Some writers leave out the padding."""
        padding = -end % self.dialect.alignment
        if padding and self.read(end, 4) in _KNOWN_NAMES:
            return end
        # Once the padding has been left out, an even chunk ends at an odd place and a padded one
        # at an even place, so the pad byte itself has to tell.
        if not padding and self.read(end, 1) == b"\0" and self.read(end + 1, 4) in _KNOWN_NAMES:
            return end + 1
        return end + padding

    def holds_no_audio_from(self, end: int) -> bool:
        """Whether only notes or padding follow. Samples may spell a name, but not a whole chunk."""
        start = self.after(end)
        if start >= self.size:
            return end <= self.size
        for place in {end, start}:
            head = self.read(place, 8)
            if head.startswith(_TAGS) or (head[:3], self.size - place) == (b"TAG", _ID3V1_BYTES):
                return True
            if head[:4] in _KNOWN_NAMES or self._chunks_end_the_file(place):
                return True
        return False

    def is_blank_from(self, start: int) -> bool:
        places = range(start, self.size, max((self.size - start) // 16, _TAIL_BYTES))
        return not any(self.read(place, _TAIL_BYTES).strip(b"\0") for place in places)

    def start_of_trailing_chunks(self, earliest: int) -> int:
        """Where audio of unknown length ends."""
        start = max(earliest, self.size - _TAIL_BYTES)
        tail = self.read(start, _TAIL_BYTES)
        dead_ends: set[int] = set()
        for match in _NAME_AHEAD.finditer(tail):
            if self._chunks_end_the_file(start + match.start(), dead_ends):
                return start + match.start()
        return self.size

    def _chunks_end_the_file(self, start: int, dead_ends: set[int] | None = None) -> bool:
        """`dead_ends` keeps a search from many starts linear."""
        dead_ends = set() if dead_ends is None else dead_ends
        for chunk in self.chunks(start):
            end = chunk.start + chunk.size
            is_hollow = not chunk.size and chunk.name not in _KNOWN_NAMES
            if end > self.size or end in dead_ends or is_hollow or not _is_name(chunk.name):
                return False
            if self.size - end < self.dialect.alignment:
                return True
            dead_ends.add(end)
        return False

    def _chunk_at(self, start: int) -> Chunk | None:
        dialect = self.dialect
        header_bytes = dialect.name_bytes + dialect.size_bytes
        header = self.read(start, header_bytes)
        if len(header) < header_bytes or not any(header):
            return None
        size = int.from_bytes(header[dialect.name_bytes :], dialect.order)
        if dialect.size_counts_header:
            size = max(size - header_bytes, 0)
        return Chunk(header[:4], start + header_bytes, size)
