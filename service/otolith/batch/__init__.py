"""Detections from files, folders and arrays, in order of start."""

import heapq
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otolith.detection import Detection
from otolith.pipeline import ModelChoice, Settings, Version, describe_failure, load_model
from otolith_dsp.arrays import Floats, Integers
from otolith_dsp.errors import OtolithError
from otolith_dsp.sources.files import (
    BLOCK_FRAMES,
    PathName,
    ProblemHandler,
    find_audio,
    raise_problem,
)
from otolith_dsp.sources.replay import Replay
from otolith_dsp.sources.source import Gap, Take

logger = logging.getLogger("otolith")


def detect(
    audio: PathName | Iterable[PathName] | Floats | Integers,
    rate_hz: float | None = None,
    *,
    model: ModelChoice = None,
    classify: bool = True,
    band_hz: tuple[float, float] | None = None,
    false_alarms_per_hour: float = 10.0,
    channels: Sequence[int] | None = None,
    on_problem: ProblemHandler = raise_problem,
) -> Iterator[Detection]:
    """The sounds in a file, a folder, several of them, or an array sampled at `rate_hz`.

    An array is (frames,) or (frames, channels). Audio is read as the result is consumed.
    An input that fails raises OtolithError, unless `on_problem` takes it and lets the run go on.
    """
    chosen_model = load_model(model) if classify else None
    settings = Settings(chosen_model, band_hz, false_alarms_per_hour, channels)
    if isinstance(audio, np.ndarray):
        if rate_hz is None:
            raise OtolithError("an array needs its sample rate: pass rate_hz")
        array: NDArray[Any] = np.atleast_1d(audio)
        blocks = (array[at : at + BLOCK_FRAMES] for at in range(0, len(array), BLOCK_FRAMES))
        take = Take(rate_hz, array.shape[1] if array.ndim > 1 else 1, blocks)
        return _detect_take(take, settings, on_problem)
    if rate_hz is not None:
        raise OtolithError("rate_hz goes with a numpy array; a file states its own rate")
    paths = [audio] if isinstance(audio, str | os.PathLike) else audio
    return detect_files(Replay(find_audio(paths, on_problem)), settings, on_problem)


def detect_files(
    replay: Replay, settings: Settings, on_problem: ProblemHandler
) -> Iterator[Detection]:
    for item in replay.takes(Event()):
        if isinstance(item, Gap):
            on_problem(OtolithError(item.message))
        else:
            yield from _detect_take(item, settings, on_problem)


def _detect_take(take: Take, settings: Settings, on_problem: ProblemHandler) -> Iterator[Detection]:
    waiting: list[tuple[float, tuple[int, int], Detection]] = []

    def release(found: list[Version], before_s: float) -> Iterator[Detection]:
        for key, _, detection in found:
            heapq.heappush(waiting, (detection.start_s, key, detection))
        while waiting and waiting[0][0] < before_s:
            yield heapq.heappop(waiting)[-1]

    pipeline = failure = None
    try:
        pipeline = settings.pipeline(take)
        for block in take.blocks:
            yield from release(pipeline.feed_versions(block), pipeline.settled_s)
    except OtolithError as error:
        failure = OtolithError(describe_failure(take, error))
    if pipeline is not None:
        yield from release(pipeline.flush_versions(), np.inf)
        if pipeline.bad_samples:
            where = take.file or "the array"
            logger.warning("%s: %d NaN or infinite samples were muted", where, pipeline.bad_samples)
    if failure is not None:
        on_problem(failure)
