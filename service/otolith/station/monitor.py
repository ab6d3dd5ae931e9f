"""Lets a console see and hear one stream."""

from otolith_dsp.arrays import Floats
from otolith_dsp.sources.source import Take


class Monitor:
    def feed(self, take: Take, block: Floats, start_s: float) -> None:
        """Called on the audio thread with every block."""
