"""A seeded, simulated sea, and the truth about every sound in it."""

from otolith_dsp.simulation.ambient import ambient_noise
from otolith_dsp.simulation.fleet import SHIP_CLASSES
from otolith_dsp.simulation.kinds import KINDS, PAPER_KINDS, Kind
from otolith_dsp.simulation.lasting import ship_clip, weather_clip
from otolith_dsp.simulation.propagation import multipath
from otolith_dsp.simulation.sea import Sea, clip
from otolith_dsp.simulation.truth import ShipTruth, Truth

__all__ = [
    "KINDS",
    "PAPER_KINDS",
    "SHIP_CLASSES",
    "Kind",
    "Sea",
    "ShipTruth",
    "Truth",
    "ambient_noise",
    "clip",
    "multipath",
    "ship_clip",
    "weather_clip",
]
