"""Cuts clips from the files as a sink asks for them, so that no task's result holds audio."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from otolith.batch.sinks import Found
from otolith.station.clipping import LONGEST_CLIP_S, MARGIN_S, Ring
from otolith_dsp.archive.runs import Run


@dataclass(frozen=True)
class WithClips:
    run: Run
    found: Sequence[Found]

    def __iter__(self) -> Iterator[Found]:
        rate_hz = self.run.rate_hz
        for found in self.found:
            channel, start_s, end_s = found.detection.channel, found.stream_s, found.stream_end_s
            first = math.floor((max(start_s, end_s - LONGEST_CLIP_S) - MARGIN_S) * rate_hz)
            end = math.ceil((end_s + MARGIN_S) * rate_hz)
            # The search has already reported any damage.
            take = self.run.take(max(0, first), end, on_problem=lambda _: None)
            ring = Ring(take, [channel])
            for block in take.blocks:
                ring.add(block)
            has_audio = ring.end_s > take.start_s
            yield found._replace(clip=ring.cut(channel, start_s, end_s)) if has_audio else found
