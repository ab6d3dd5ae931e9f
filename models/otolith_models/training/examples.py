"""Labelled clips as features, and how a folder of class folders becomes them."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otolith_dsp.arrays import Floats
from otolith_dsp.errors import OtolithError
from otolith_dsp.features.views import compute_views
from otolith_dsp.sound import Sound
from otolith_dsp.sources.files import AUDIO_SUFFIXES, find_audio, read_audio
from otolith_models.clips import Clip, cut_clip

# A clip is judged by its events or as a whole, and a new one like it may fall the other way.
# So training learns from both, and gives the way that was not taken this much of the weight.
_OTHER_WAY_SHARE = 0.3


@dataclass(frozen=True)
class Example:
    """One clip. Each view has a row for each of its sounds.

    `learning` weighs the sounds in training and `judging` in the clip's answer; each sums to 1.
    `weight` is the clip's own, against the others of its label.
    Validation never puts one `group` on both sides of a split.
    """

    label: str
    group: str
    views: dict[str, Floats]
    learning: Floats
    judging: Floats
    weight: float = 1.0

    @classmethod
    def from_sounds(
        cls,
        label: str,
        group: str,
        view_names: Sequence[str],
        judged_by: Sequence[tuple[Sound, float]],
        others: Sequence[tuple[Sound, float]] = (),
    ) -> "Example":
        rows = [compute_views(sound, view_names) for sound, _ in [*judged_by, *others]]
        judging = np.concatenate([_shares(judged_by), np.zeros(len(others))])
        learning = judging * (1 - _OTHER_WAY_SHARE if others else 1)
        learning[len(judged_by) :] = _OTHER_WAY_SHARE * _shares(others)
        views = {name: np.stack([row[name] for row in rows]) for name in view_names}
        return cls(label, group, views, learning, judging)

    @classmethod
    def from_clip(cls, label: str, group: str, view_names: Sequence[str], clip: Clip) -> "Example":
        others = clip.events if clip.is_judged_whole else clip.whole()
        return cls.from_sounds(label, group, view_names, clip.judged_by, others)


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


def _shares(sounds: Sequence[tuple[Sound, float]]) -> Floats:
    weights = np.array([weight for _, weight in sounds], float)
    shares: Floats = weights / weights.sum()
    return shares
