"""Sorts recordings into unbroken runs."""

from collections.abc import Iterable

from otolith_dsp.archive.run import Piece, Run
from otolith_dsp.archive.times import Clocks
from otolith_dsp.errors import OtolithError
from otolith_dsp.sources.files import AudioFile, PathName, ProblemHandler, raise_problem

__all__ = ["Piece", "Run", "find_runs"]


def find_runs(
    files: Iterable[PathName],
    clocks: Clocks | None = None,
    on_problem: ProblemHandler = raise_problem,
) -> list[Run]:
    runs = []
    for file in files:
        try:
            with AudioFile(file) as audio:
                piece = Piece(str(file), 0, audio.frames, audio.frames)
                runs.append(
                    Run(audio.rate_hz, audio.channel_count, (piece,), audio.frames, audio.can_seek)
                )
        except OtolithError as error:
            on_problem(error)
    return runs
