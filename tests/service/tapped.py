"""Otolith, with all that PortAudio delivers also written to the file named by $TAP."""

import os
from pathlib import Path

import sounddevice

from otolith.cli import main


class TappedStream(sounddevice.InputStream):
    def __init__(self, *, callback, **options):
        def tap_then_callback(samples, *rest):
            tap.write(samples.tobytes())
            callback(samples, *rest)

        super().__init__(callback=tap_then_callback, **options)


with Path(os.environ["TAP"]).open("wb", buffering=0) as tap:
    sounddevice.InputStream = TappedStream
    main()
