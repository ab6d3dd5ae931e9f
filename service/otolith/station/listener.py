"""Runs one source through the pipeline and announces what happens."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from threading import Event
from typing import NamedTuple

from otolith.detection import Detection
from otolith.pipeline import Pipeline, Settings, Version, describe_failure
from otolith.station.history import Claim, History
from otolith_dsp.arrays import Floats
from otolith_dsp.errors import OtolithError
from otolith_dsp.sources.source import Gap, Source, Status, Take

logger = logging.getLogger("otolith")

# A working converter's own noise never leaves it at exactly zero for this long.
_SILENT_AFTER_S = 3.0
# An input that keeps giving NaN must not flood the history.
_BAD_SAMPLE_REPORT_S = 60.0
_HEALTHY_STATES = frozenset({"starting", "listening", "ended"})


class _Announced(NamedTuple):
    id: int
    detection: Detection
    claims: frozenset[Claim]


class Listener:
    """One named stream of a station. `run` blocks, so give it a thread."""

    def __init__(self, stream: str, source: Source, settings: Settings, history: History) -> None:
        self.stream = stream
        self.status = Status("starting", "waiting for the first samples")
        self.heard_s = 0.0
        self.failed_inputs = 0
        self._source, self._settings, self._history = source, settings, history
        self._unfinished: dict[tuple[int, int], _Announced] = {}

    @property
    def healthy(self) -> bool:
        return self.status.state in _HEALTHY_STATES

    def run(self, stop: Event) -> None:
        """A bad file is reported and passed over; a live input that cannot be used raises."""
        for item in self._source.takes(stop):
            if isinstance(item, Status):
                self._set_status(item)
            elif isinstance(item, Gap):
                self._report_gap(item)
            else:
                try:
                    self._listen(item)
                except OtolithError as error:
                    if item.file is None:
                        raise
                    self._report_gap(Gap("bad_input", describe_failure(item, error), item.file))
        if not stop.is_set():
            self.status = Status("ended", "the replay is over")
            self._history.add("end", {"stream": self.stream, "failed_inputs": self.failed_inputs})

    def _listen(self, take: Take) -> None:
        pipeline = self._settings.pipeline(take, stream=self.stream, early=True)
        reported, next_report_s = 0, self.heard_s
        try:
            for block in self._watched(take):
                self._announce(pipeline.feed_versions(block))
                self.heard_s += len(block) / take.rate_hz
                if self.heard_s >= next_report_s and pipeline.bad_samples > reported:
                    reported = self._report_bad_samples(take, pipeline, reported)
                    next_report_s = self.heard_s + _BAD_SAMPLE_REPORT_S
        finally:
            self._announce(pipeline.flush_versions())
            if pipeline.bad_samples > reported:
                self._report_bad_samples(take, pipeline, reported)

    def _watched(self, take: Take) -> Iterator[Floats]:
        """The take's blocks, with a status when it starts, falls silent or comes back."""
        what = f"{take.file or self.stream}: {take.channel_count} channel(s) at {take.rate_hz:g} Hz"
        listening = Status("listening", what)
        silent = Status("silent", f"{take.file or self.stream}: nothing but digital silence")
        silent_s = 0.0
        for block in take.blocks:
            silent_s = 0.0 if block.any() else silent_s + len(block) / take.rate_hz
            status = silent if silent_s >= _SILENT_AFTER_S else listening
            if status is not self.status:
                self._set_status(status)
            yield block

    def _announce(self, versions: list[Version]) -> None:
        for key, final, detection in versions:
            earlier = self._unfinished.pop(key, None)
            claims = frozenset({Claim(detection.label, detection.confidence)})
            if earlier is None:
                kind, now = "detection", _Announced(self._history.new_id(), detection, claims)
            else:
                kind, now = "update", _Announced(earlier.id, detection, claims | earlier.claims)
            if now != earlier:
                self._history.add(kind, {**detection.to_dict(), "id": now.id}, now.claims)
            if not final:
                self._unfinished[key] = now

    def _set_status(self, status: Status) -> None:
        self.status = status
        logger.log(logging.INFO if self.healthy else logging.WARNING, "%s", status.message)
        self._history.add("status", {"stream": self.stream, **asdict(status)})

    def _report_gap(self, gap: Gap) -> None:
        self.failed_inputs += gap.reason == "bad_input"
        logger.log(logging.ERROR if gap.reason == "bad_input" else logging.WARNING, gap.message)
        self._history.add("gap", {"stream": self.stream, **asdict(gap)})

    def _report_bad_samples(self, take: Take, pipeline: Pipeline, reported: int) -> int:
        count = pipeline.bad_samples - reported
        message = f"{take.file or self.stream}: {count} NaN or infinite samples were muted"
        self._report_gap(Gap("bad_samples", message, take.file))
        return pipeline.bad_samples
