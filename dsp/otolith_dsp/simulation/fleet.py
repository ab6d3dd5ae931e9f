"""What sets one ship's sound apart from another's: its screw, its engine and its generator."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from otolith_dsp.arrays import Floats
from otolith_dsp.simulation.synthesis import overtones, vary

_BLADE_LINES = 5
_ENGINE_LINES = 8
_GENERATOR_ORDERS = np.array([1, 2, 6])


@dataclass(frozen=True)
class Design:
    shaft_hz: float
    blades: int
    throb_depths: Floats  # at once and twice the shaft rate, and once and twice the blade rate
    hump_hz: float  # where the cavitation noise is strongest
    fall: float  # the power of frequency by which it falls above that
    lines_hz: Floats
    line_gains: Floats
    line_share: float  # the lines' power over the cavitation's


@dataclass(frozen=True)
class _Class:
    shaft_hz: tuple[float, float]
    blades: tuple[int, int]
    hump_hz: tuple[float, float]
    engine_hz: tuple[float, float]  # the firing rate


# Typical values for a direct-drive merchant ship, a geared trawler or tug, and a motor boat.
SHIP_CLASSES = {
    "merchant": _Class((1.3, 2.6), (4, 6), (40, 90), (8, 20)),
    "trawler": _Class((3, 6.5), (3, 5), (110, 240), (25, 55)),
    "boat": _Class((9, 22), (3, 4), (320, 800), (60, 140)),
}


def _throb_depths(rng: Generator) -> Floats:
    return rng.uniform([0.05, 0.02, 0.15, 0.03], [0.2, 0.08, 0.4, 0.12])


def _lines(rng: Generator, blade_hz: float, engine_hz: float) -> tuple[Floats, Floats]:
    families = [
        blade_hz * np.arange(1, _BLADE_LINES + 1),
        engine_hz * np.arange(1, _ENGINE_LINES + 1),
        rng.choice([50, 60]) * _GENERATOR_ORDERS,
    ]
    gains = [overtones(rng, len(family), 3, 4) for family in families]
    return np.concatenate(families), np.concatenate(gains)


def any_design(rng: Generator) -> Design:
    """From a merchant ship's slow screw to a boat's quick one, with the spectrum to match."""
    shaft_hz, blades = vary(rng, 1.5, 14), int(rng.integers(3, 7))
    depths = _throb_depths(rng)
    hump_hz = 30 * shaft_hz * vary(rng, 0.7, 1.5)
    lines = _lines(rng, shaft_hz * blades, vary(rng, 20, 70))
    return Design(shaft_hz, blades, depths, hump_hz, 2, *lines, vary(rng, 0.15, 0.8))


def class_design(rng: Generator, name: str) -> Design:
    ranges = SHIP_CLASSES[name]
    shaft_hz = vary(rng, *ranges.shaft_hz)
    blades = int(rng.integers(*ranges.blades, endpoint=True))
    lines = _lines(rng, shaft_hz * blades, vary(rng, *ranges.engine_hz))
    hump_hz, fall = vary(rng, *ranges.hump_hz), rng.uniform(1.6, 2.4)
    return Design(shaft_hz, blades, _throb_depths(rng), hump_hz, fall, *lines, vary(rng, 0.15, 0.8))
