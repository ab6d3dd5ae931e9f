"""What a data set holds, whichever way it was kept."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from otolith_dsp.errors import OtolithError


class Box(NamedTuple):
    """A place in a recording. Channels count from 1, and a band that nobody gave is endless."""

    start_s: float
    end_s: float
    low_hz: float = 0.0
    high_hz: float = math.inf
    channel: int = 1

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


class Annotation(NamedTuple):
    box: Box
    label: str
    group: str = ""


class LabelledClip(NamedTuple):
    file: Path
    label: str
    group: str = ""


class Recording(NamedTuple):
    """`group` is that of the sound between its annotations."""

    file: Path
    annotations: list[Annotation]
    group: str = ""

    @property
    def channels(self) -> list[int]:
        """Only these are searched: the others may hold the same calls, with nobody's boxes."""
        return sorted({annotation.box.channel for annotation in self.annotations}) or [1]


@dataclass
class DataSet:
    """`problems` are inputs that failed, and `notes` are choices that the user should know of."""

    clips: list[LabelledClip] = field(default_factory=list)
    recordings: list[Recording] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def items(self) -> list[LabelledClip | Recording]:
        return [*self.clips, *self.recordings]

    def skip(self, file: Path, error: OtolithError) -> None:
        self.problems.append(f"Skipped {file}: {str(error).removeprefix(f'{file}: ')}")

    def fault(self, error: OtolithError) -> None:
        """Of a file that is used all the same."""
        self.problems.append(str(error))

    def failure(self, message: str) -> OtolithError:
        """An error that ends the run, with its likely cause."""
        causes = self.problems or self.notes
        more = f" (and {len(causes) - 1} more)" if len(causes) > 1 else ""
        return OtolithError(f"{message} {causes[0]}{more}" if causes else message)
