"""A folder of class folders."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from otolith_dsp.errors import OtolithError
from otolith_dsp.sources.files import AUDIO_SUFFIXES, find_audio, read_audio
from otolith_models.clips import cut_clip
from otolith_models.training.examples import Example


def read_class_folders(
    folder: Path, view_names: Sequence[str], on_clip: Callable[[int, int], None]
) -> tuple[list[Example], list[str]]:
    """An example of each usable clip, and a line about each thing that was skipped."""
    files, problems = _labelled_files(folder)
    examples = []
    for done, (label, file) in enumerate(files):
        on_clip(done, len(files))
        try:
            samples, rate_hz = read_audio(file)
            clip = cut_clip(samples, rate_hz)
        except OtolithError as error:
            named = str(file) in str(error)
            problems.append(f"Skipped {error}" if named else f"Skipped {file}: {error}")
            continue
        # Named by content, so that copies of one file stay on one side of a split.
        group = hashlib.sha256(np.ascontiguousarray(samples).data).hexdigest()
        examples.append(Example.from_clip(label, group, view_names, clip))
    on_clip(len(files), len(files))
    return examples, problems


def _labelled_files(folder: Path) -> tuple[list[tuple[str, Path]], list[str]]:
    try:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise OtolithError(
            f"Cannot read the class folders in {folder}: {error.strerror}."
        ) from error
    files, problems = [], []
    for entry in entries:
        if entry.is_dir():
            found = find_audio([entry], lambda problem: problems.append(f"Skipped {problem}"))
            files += [(entry.name, file) for file in found]
        elif entry.suffix.lower() in AUDIO_SUFFIXES:
            problems.append(f"Skipped {entry}: it is in no class folder, so it has no label")
    return files, problems
