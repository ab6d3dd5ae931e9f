"""Finding recordings and reading them."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Self

import numpy as np
import soundfile

from otolith_dsp.arrays import Floats
from otolith_dsp.errors import OtolithError

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".aifc"}
    | {".mp3", ".ogg", ".oga", ".opus", ".caf", ".au"}
)
# Decoding is no faster with larger blocks.
BLOCK_FRAMES = 65_536
# Bounds a block's memory, whatever channel count a header claims.
_MOST_BLOCK_SAMPLES = 1 << 20
# Operating systems put these on removable drives; they hold no recordings and are often locked.
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found"})

PathName = str | os.PathLike[str]
ProblemHandler = Callable[[OtolithError], None]


def raise_problem(problem: OtolithError) -> None:
    raise problem


def find_audio(paths: Iterable[PathName], on_problem: ProblemHandler = raise_problem) -> list[Path]:
    """The files named, and the audio under the folders named, in order and each once.

    A path that is missing, locked or without audio raises, or is handed to `on_problem`.
    """
    found: dict[str, Path] = {}
    for path in map(Path, paths):
        for file in _walk(path, set(), on_problem, named=True):
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _walk(path: Path, parents: set[str], on_problem: ProblemHandler, named: bool) -> Iterator[Path]:
    try:
        if not path.is_dir():
            if named:
                path.stat()
            if named or path.suffix.lower() in AUDIO_SUFFIXES:
                yield path
            return
        entries = sorted(path.iterdir())
    except OSError as error:
        on_problem(OtolithError(f"{path}: {error.strerror}"))
        return
    real = os.path.realpath(path)
    if real in parents:  # a link that leads back up
        return
    files = [
        file
        for entry in entries
        if not entry.name.startswith(".") and entry.name not in _SYSTEM_FOLDERS
        for file in _walk(entry, parents | {real}, on_problem, named=False)
    ]
    if named and not files:
        on_problem(OtolithError(f"{path}: no audio files in this folder"))
    yield from files


class _Decoder(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """soundfile seeks after each read, which loses the bits that MP3 frames borrow."""
        return self.format != "MP3" and bool(super().seekable())


class AudioFile:
    """An open recording. Samples are float32, scaled to +-1, with shape (frames, channels)."""

    def __init__(self, path: PathName) -> None:
        self.path = Path(path)
        try:
            # Python's open names the cause of a failure, where libsndfile says "System error".
            self._handle = self.path.open("rb", buffering=0)
        except OSError as error:
            raise OtolithError(f"{self.path}: {error.strerror}") from error
        try:
            self._sound = _Decoder(os.dup(self._handle.fileno()))
        except soundfile.LibsndfileError as error:
            self._handle.close()
            cause = error.error_string.rstrip(".")
            raise OtolithError(f"{self.path}: not readable as audio ({cause})") from error
        self.rate_hz: int = self._sound.samplerate
        self.channel_count: int = self._sound.channels
        self.can_seek = self._sound.seekable() and self._sound.format != "OGG"
        self.frames: int | None = self._sound.frames if self.can_seek else None

    def blocks(
        self, frames: int = BLOCK_FRAMES, first: int = 0, end: int | None = None
    ) -> Iterator[Floats]:
        """All that can be decoded; then an error if the file is damaged or holds nothing."""
        frames = min(frames, _MOST_BLOCK_SAMPLES // self.channel_count)
        frames_read = 0
        # numpy scales 16-bit samples three times as fast as libsndfile does.
        stored_as = "int16" if self._sound.subtype == "PCM_16" else "float32"
        if first:
            self._sound.seek(first)
        while True:
            if end is not None:
                frames = min(frames, end - first - frames_read)
            try:
                # Not soundfile.blocks, which pads a cut file with stale samples.
                block = self._sound.read(frames, dtype=stored_as, always_2d=True)
            except soundfile.LibsndfileError as error:
                raise OtolithError(
                    f"{self.path}: damaged after {frames_read / self.rate_hz:.1f} s"
                    f" ({error.error_string.rstrip('.')})"
                ) from error
            if not len(block):
                break
            frames_read += len(block)
            yield block if stored_as == "float32" else block * np.float32(2**-15)
        if not frames_read:
            raise OtolithError(f"{self.path}: holds no samples, according to its header")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._sound.close()
        self._handle.close()


def read_audio(path: PathName) -> tuple[Floats, int]:
    """A whole recording as (frames, channels), and its sample rate in hertz."""
    with AudioFile(path) as audio:
        return np.concatenate(list(audio.blocks())), audio.rate_hz
