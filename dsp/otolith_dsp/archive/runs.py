"""Sorts recordings into unbroken runs."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from otolith_dsp.archive.audio import AudioFile
from otolith_dsp.archive.joining import Chain, chains
from otolith_dsp.archive.names import read_formatted
from otolith_dsp.archive.run import Piece, Run
from otolith_dsp.archive.survey import Entry, survey
from otolith_dsp.archive.times import Clocks
from otolith_dsp.errors import OtolithError
from otolith_dsp.sources.files import PathName, ProblemHandler, raise_problem

__all__ = ["Piece", "Run", "find_runs"]


def find_runs(
    files: Iterable[PathName],
    clocks: Clocks | None = None,
    on_problem: ProblemHandler = raise_problem,
) -> list[Run]:
    """All the readable audio, in the order in which each run's first file was given.

    A file that is unreadable, cut or repaired raises, or is handed to `on_problem`.
    """
    clocks = clocks or Clocks()
    paths = [file if isinstance(file, Path) else Path(file) for file in files]
    time_format = clocks.time_format
    if time_format and paths and not any(read_formatted(path, time_format) for path in paths):
        message = f"the time format {time_format!r} fits no file's name, such as {paths[0].name}"
        on_problem(OtolithError(message))
    entries: list[Entry] = []
    runs: list[tuple[int, Run]] = []
    for order, path in enumerate(paths):
        problems: list[OtolithError] = []
        try:
            with ExitStack() as stack:
                audio = stack.enter_context(AudioFile(path))
                found = survey(audio, order, clocks, problems.append)
                if audio.is_pipe:
                    # Its header cannot be read twice, so it stays open.
                    stack.pop_all()
                    runs.append((order, replace(_run_of(found), frames=None, pipe=audio)))
                else:
                    entries += found
        except OtolithError as error:
            problems.append(error)
        for problem in problems:
            on_problem(problem)
    runs += [(chain[0].order, _run_of(chain)) for chain in chains(entries)]
    runs.sort(key=lambda pair: (pair[0], pair[1].pieces[0].first_frame))
    return [run for _, run in runs]


def _run_of(chain: Chain) -> Run:
    pieces, frames = [], 0
    for entry in chain:
        pieces.append(replace(entry.piece, run_frame=frames))
        frames += entry.piece.frames or 0
    can_split = all(entry.can_seek for entry in chain)
    return Run(chain[0].rate_hz, chain[0].channel_count, tuple(pieces), frames, can_split)
