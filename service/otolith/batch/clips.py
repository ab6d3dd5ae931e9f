"""Cuts clips from the files as a sink asks for them, so that no task's result holds audio."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from otolith.batch.sinks import Found
from otolith.describing import Version
from otolith.detection import is_continuous
from otolith.station.clipping import LONGEST_CLIP_S, MARGIN_S, LoudestClips, Ring, clip_span_s
from otolith.store.clips import Clip
from otolith_dsp.archive.runs import Run
from otolith_dsp.sources.source import Take


@dataclass(frozen=True)
class WithClips:
    run: Run
    found: Sequence[Found]

    def __iter__(self) -> Iterator[Found]:
        rate_hz = self.run.rate_hz
        for found in self.found:
            channel = found.detection.channel
            start_s, end_s = clip_span_s(vars(found.detection), found.stream_s)
            first = math.floor((max(start_s, end_s - LONGEST_CLIP_S) - MARGIN_S) * rate_hz)
            end = math.ceil((end_s + MARGIN_S) * rate_hz)
            # The search has already reported any damage.
            take = self.run.take(max(0, first), end, on_problem=lambda _: None)
            ring = Ring(take, [channel])
            for block in take.blocks:
                ring.add(block)
            has_audio = ring.end_s > take.start_s
            yield found._replace(clip=ring.cut(channel, start_s, end_s)) if has_audio else found


class PassingClips:
    """For a run that cannot be read again: cuts from the `ring` as the sound goes by."""

    def __init__(self, take: Take, channels: Sequence[int] | None) -> None:
        self.ring = Ring(take, channels)
        self._loudest = LoudestClips(self.ring)

    def cut(self, version: Version) -> Clip | None:
        fields = vars(version.detection)
        if is_continuous(fields):
            return self._loudest.cut(version)[0]
        span_s = clip_span_s(fields, version.stream_s)
        return self.ring.cut(version.detection.channel, *span_s) if version.final else None
