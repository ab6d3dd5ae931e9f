"""Knowing a file again, and catching up with where its replay stopped."""

import hashlib
import json
import threading
from collections.abc import Iterator
from pathlib import Path

from otolith.pipeline import Settings
from otolith_dsp.arrays import Floats
from otolith_dsp.errors import OtolithError
from otolith_dsp.sources.files import BLOCK_FRAMES, AudioFile
from otolith_dsp.sources.source import paced, paced_block_frames

_READ_BYTES = 1 << 20


def fingerprint(file: str, stream: str, settings: Settings, stop: threading.Event) -> str | None:
    """Of the content and all that bears on its detections; None for a pipe, or if stopped."""
    how = [
        stream,
        # The configured model, so that a switch stores no file twice. Its name ends in its hash.
        settings.model and settings.model.name.rpartition("-")[2],
        settings.band_hz and [float(hz) for hz in settings.band_hz],
        float(settings.false_alarms_per_hour),
        settings.channels and sorted(set(settings.channels)),
    ]
    digest = hashlib.sha256(json.dumps(how).encode())
    if not Path(file).is_file():
        return None
    try:
        with Path(file).open("rb") as content:
            while chunk := content.read(_READ_BYTES):
                if stop.is_set():
                    return None
                digest.update(chunk)
    except OSError as error:
        raise OtolithError(f"{file}: {error.strerror}") from error
    return digest.hexdigest()[:32]


def resumed(file: str, done_s: float, speed: float, stop: threading.Event) -> Iterator[Floats]:
    """The whole file, without waiting for the first `done_s`, which the detector needs again."""
    with AudioFile(file) as audio:
        frames_left = done_s * audio.rate_hz
        blocks = audio.blocks(paced_block_frames(audio.rate_hz, speed, BLOCK_FRAMES))
        for block in paced(blocks, audio.rate_hz, 0, stop):
            yield block
            frames_left -= len(block)
            if frames_left <= 0:
                break
        yield from paced(blocks, audio.rate_hz, speed, stop)
