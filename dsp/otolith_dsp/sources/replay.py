"""Recordings as a source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from threading import Event

from otolith_dsp.archive.run import Run
from otolith_dsp.archive.runs import find_runs
from otolith_dsp.errors import OtolithError
from otolith_dsp.sources.files import BLOCK_FRAMES
from otolith_dsp.sources.source import Gap, Take, paced, paced_block_frames


@dataclass(frozen=True)
class Replay:
    """Each run as one take, at `speed` times real time; 0 is as fast as it is read.

    `problems` are those met in finding the files and their runs, and come first, as gaps.
    """

    runs: Sequence[Run]
    speed: float = 0.0
    problems: Sequence[OtolithError] = ()

    def takes(self, stop: Event) -> Iterator[Take | Gap]:
        problems = list(self.problems)
        runs = self.runs
        if runs and not isinstance(runs[0], Run):
            runs = find_runs(runs, None, problems.append)  # type: ignore
        yield from (Gap("bad_input", str(problem)) for problem in problems)
        for run in runs:
            if stop.is_set():
                return
            take = run.take(frames=paced_block_frames(run.rate_hz, self.speed, BLOCK_FRAMES))
            yield replace(take, blocks=paced(take.blocks, run.rate_hz, self.speed, stop))

    @property
    def files(self) -> list[str]:
        """Each file once, in the order in which they are heard."""
        if self.runs and not isinstance(self.runs[0], Run):
            return self.runs  # type: ignore
        return list(dict.fromkeys(piece.file for run in self.runs for piece in run.pieces))
