"""A folder of class folders."""

from pathlib import Path

from otolith_dsp.errors import OtolithError
from otolith_dsp.sources.files import AUDIO_SUFFIXES, find_audio
from otolith_models.datasets.labelled import DataSet, LabelledClip
from otolith_models.description import UNKNOWN


def read_class_folders(folder: Path) -> DataSet:
    try:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise OtolithError(f"Cannot read {folder}: {error.strerror}.") from error
    data = DataSet()
    for entry in entries:
        if entry.is_dir() and entry.name != "__MACOSX":
            label = UNKNOWN if entry.name.casefold() == UNKNOWN else entry.name
            found = find_audio([entry], lambda problem: data.problems.append(f"Skipped {problem}"))
            data.clips += [LabelledClip(file, label) for file in found]
        elif entry.suffix.lower() in AUDIO_SUFFIXES:
            data.problems.append(
                f"Skipped {entry}: it is in no class folder and has no table, so it has no label"
            )
    return data
