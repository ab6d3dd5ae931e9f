"""Car seats on a shaker, heard in air: buzzes, squeaks and rattles, in pascals."""

import numpy as np
from numpy.random import Generator

from otolith_dsp.arrays import Floats
from otolith_dsp.simulation import synthesis
from otolith_dsp.simulation.synthesis import vary

RATE_HZ = 48_000
MICROPHONES = 9
_REFERENCE_PA = 20e-6
# The test's high-pass filter, which takes out the shaker's own rumble.
_HIGH_PASS_HZ = 300.0
# At 1 m. Most seats are then under 10 sone, and a few over 25.
_SOURCE_MEAN_DB, _SOURCE_SPREAD_DB = 50.0, 9.0
_ROOM_DB = (22.0, 30.0)
_DISTANCES_M = (0.3, 1.5)
_COLOUR_SPREAD_DB = 3.0


def seat(seed: int, duration_s: float = 2.0) -> Floats:
    """One seat with one to three loose parts, as (frames, microphones).

    Each microphone has its own distance and colour for each part, and its own room noise.
    """
    rng = np.random.default_rng(seed)
    frames = synthesis.frames_in(duration_s, RATE_HZ)
    hz = np.fft.rfftfreq(frames, 1 / RATE_HZ)
    high_pass = synthesis.band(_HIGH_PASS_HZ, RATE_HZ, order=4)(hz)
    heard = np.zeros((MICROPHONES, len(hz)), complex)
    for kind in rng.integers(len(_PARTS), size=rng.integers(1, 4)):
        part = _PARTS[kind](rng, frames)
        pascals = _pascals(rng.normal(_SOURCE_MEAN_DB, _SOURCE_SPREAD_DB))
        spectrum = np.fft.rfft(part * pascals / part.std())
        for microphone in heard:
            colour_db = np.interp(hz, np.geomspace(200, 20_000, 12), rng.normal(size=12))
            gain = 10 ** (_COLOUR_SPREAD_DB * colour_db / 20) / vary(rng, *_DISTANCES_M)
            microphone += spectrum * gain
    room = high_pass / np.sqrt(hz + 1)
    room *= _pascals(rng.uniform(*_ROOM_DB)) / np.sqrt(np.mean(room**2))
    noise = np.fft.rfft(rng.standard_normal((MICROPHONES, frames))) * room
    return np.fft.irfft(heard * high_pass + noise, frames).T.astype(np.float32)


def _rattle(rng: Generator, frames: int) -> Floats:
    """A loose part that strikes at uneven times, harder while the shaker swings wide."""
    count = 2 + rng.poisson(vary(rng, 3, 60) * frames / RATE_HZ)
    at = rng.integers(frames, size=count)
    swing = synthesis.wobble(rng, frames, rng.uniform(0.1, 0.8), _turns(rng, frames))
    blows = np.zeros(frames)
    blows[at] = swing[at] * rng.lognormal(0, 0.4, count)
    modes_hz = np.minimum(vary(rng, 400, 4_000) * rng.uniform(1, 5, rng.integers(2, 7)), 15_000)
    body = synthesis.ring(RATE_HZ, modes_hz, vary(rng, 8, 80), rng.lognormal(0, 0.5, len(modes_hz)))
    return np.fft.irfft(np.fft.rfft(blows) * np.fft.rfft(body, frames), frames)


def _squeak(rng: Generator, frames: int) -> Floats:
    """Two surfaces that stick and slip: gliding harmonics over a hiss, once in each swing."""
    pitch_hz, length_s = vary(rng, 500, 4_000), vary(rng, 0.04, 0.4)
    gains = synthesis.overtones(rng, 6, rng.uniform(4, 14))
    samples, friction = np.zeros(frames), vary(rng, 0.02, 0.4)
    for _ in range(1 + rng.poisson(rng.uniform(0.15, 0.7) * frames / RATE_HZ / length_s)):
        size = min(frames, synthesis.frames_in(length_s * vary(rng, 0.6, 1.6), RATE_HZ))
        glide_hz = pitch_hz * synthesis.wobble(rng, size, 0.08, 4)
        squeak = synthesis.harmonics(rng, glide_hz, RATE_HZ, gains)
        squeak = squeak + friction * synthesis.hiss(
            rng, size, RATE_HZ, synthesis.band(pitch_hz, 4 * pitch_hz)
        )
        first = rng.integers(frames - size + 1)
        samples[first : first + size] += rng.lognormal(0, 0.3) * synthesis.voiced(rng, squeak)
    return samples


def _buzz(rng: Generator, frames: int) -> Floats:
    """A panel at its resonance, which touches its neighbour in every cycle."""
    pitch_hz = vary(rng, 30, 200) * synthesis.wobble(rng, frames, 0.03)
    touches = np.diff(np.floor(np.cumsum(pitch_hz) / RATE_HZ), prepend=0)
    centre_hz, width = vary(rng, 400, 3_000), vary(rng, 1.2, 3)
    panel = synthesis.band(centre_hz / width, centre_hz * width)
    swing = synthesis.wobble(rng, frames, rng.uniform(0.05, 0.8), _turns(rng, frames))
    return synthesis.filtered(touches * swing, RATE_HZ, panel)


def _turns(rng: Generator, frames: int) -> int:
    """How often the shaker's swing changes in so many frames."""
    return 2 + round(vary(rng, 2, 16) * frames / RATE_HZ)


def _pascals(level_db: float) -> float:
    return float(_REFERENCE_PA * 10 ** (level_db / 20))


_PARTS = (_rattle, _squeak, _buzz)
