"""Finding recordings and reading them."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from otolith_dsp.archive.audio import BLOCK_FRAMES as BLOCK_FRAMES
from otolith_dsp.archive.audio import AudioFile as AudioFile
from otolith_dsp.arrays import Floats
from otolith_dsp.errors import OtolithError

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".aifc"}
    | {".mp3", ".ogg", ".oga", ".opus", ".caf", ".au"}
)
# What recorders write beside their audio: logs, settings, sensors and SoundTrap's click snippets.
_LOG_SUFFIXES = frozenset({".xml", ".txt", ".log", ".csv", ".json", ".bcl", ".dwv"})
# Operating systems put these on removable drives; they hold no recordings and are often locked.
_SYSTEM_FOLDERS = frozenset(
    {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
)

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
    # DRIVE/* names the logs too. One that is named by itself is refused when it is opened.
    return [file for file in found.values() if not _is_side_file(file)] or list(found.values())


def _is_side_file(path: Path) -> bool:
    return path.name.startswith(("._", ".DS_Store")) or path.suffix.lower() in _LOG_SUFFIXES


def _walk(path: Path, parents: set[str], on_problem: ProblemHandler, named: bool) -> Iterator[Path]:
    try:
        if not path.is_dir():
            if named:
                path.stat()
            # Opening a pipe that nobody named would wait for ever.
            if named or (path.suffix.lower() in AUDIO_SUFFIXES and not path.is_fifo()):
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


def read_audio(path: PathName, on_fault: ProblemHandler | None = None) -> tuple[Floats, int]:
    """A whole recording as (frames, channels), and its sample rate in hertz.

    A wrong length in the header is put right. `on_fault` is told of that, and of damage, which
    raises without it.
    """
    with AudioFile(path) as audio:
        blocks: list[Floats] = []
        try:
            blocks.extend(audio.blocks())
            fault = audio.fault if on_fault else None
        except OtolithError as error:
            if not (on_fault and blocks):
                raise
            fault = error
        if on_fault and fault:
            on_fault(fault)
        return np.concatenate(blocks), audio.rate_hz
