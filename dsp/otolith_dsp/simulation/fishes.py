"""Fish and shrimp. Most fish drum on a swim bladder, a resonator that dies in a few cycles."""

import numpy as np
from numpy.random import Generator

from otolith_dsp.arrays import Floats
from otolith_dsp.simulation.synthesis import (
    band,
    contour,
    dying,
    frames_in,
    harmonics,
    hiss,
    mix,
    overtones,
    ring,
    train,
    unit,
    vary,
    voiced,
    wobble,
)


def _bladder(rng: Generator, rate_hz: int, low_hz: float, high_hz: float) -> Floats:
    modes_hz = vary(rng, low_hz, high_hz) * np.array([1, vary(rng, 1.4, 2.5)])
    return ring(rate_hz, modes_hz, vary(rng, 2, 7), [1, vary(rng, 0.1, 0.7)])


def grunt(rng: Generator, rate_hz: int) -> Floats:
    """Beats so quick that they fuse into a grunt, croak or growl, alone or repeated."""
    interval_s = 1 / vary(rng, 35, 200)
    length_s = vary(rng, 0.08, 0.8)
    beat = _bladder(rng, rate_hz, 100, 650)
    count = max(4, round(length_s / interval_s))
    one = voiced(rng, train(rng, rate_hz, beat, count, interval_s, jitter=vary(rng, 0.01, 0.2)))
    return train(rng, rate_hz, one, int(rng.choice([1, 1, 2, 4])), length_s + vary(rng, 0.08, 0.5))


def knocks(rng: Generator, rate_hz: int) -> Floats:
    beat = _bladder(rng, rate_hz, 120, 850)
    return train(rng, rate_hz, beat, int(rng.integers(1, 9)), vary(rng, 0.07, 0.4), jitter=0.15)


def pulse_train(rng: Generator, rate_hz: int) -> Floats:
    """The drum roll or purr of a rockfish, haddock or drum."""
    interval_s = 1 / vary(rng, 7, 45)
    count = max(6, round(vary(rng, 0.4, 4) / interval_s))
    return voiced(
        rng, train(rng, rate_hz, _bladder(rng, rate_hz, 100, 700), count, interval_s), 0.3
    )


def hum(rng: Generator, rate_hz: int) -> Floats:
    """A midshipman's drone, whose pitch is the steady beat of its sonic muscles."""
    frames = frames_in(vary(rng, 2, 12), rate_hz)
    pitch_hz = vary(rng, 80, 200) * wobble(rng, frames, 0.004)
    gains = overtones(rng, 16, rng.uniform(7, 14), 5)
    return voiced(rng, harmonics(rng, pitch_hz, rate_hz, gains, band(130, 800)), 0.08, 0.08)


def grouper(rng: Generator, rate_hz: int) -> Floats:
    """A low, rough courtship call that warbles a few times a second."""
    frames = frames_in(vary(rng, 1, 4), rate_hz)
    warble = np.sin(2 * np.pi * np.cumsum(vary(rng, 2, 6) * wobble(rng, frames, 0.15)) / rate_hz)
    pitch_hz = vary(rng, 65, 130) * (1 + vary(rng, 0.05, 0.2) * warble)
    call = harmonics(rng, pitch_hz, rate_hz, overtones(rng, 10, rng.uniform(11, 22)))
    return voiced(rng, call * (1 + 0.3 * warble + 0.3 * hiss(rng, frames, rate_hz, band(5, 40))))


def toadfish(rng: Generator, rate_hz: int) -> Floats:
    """The boatwhistle: a short grunt that opens into a steady hoot."""
    frames = frames_in(vary(rng, 0.3, 0.65), rate_hz)
    pitch_hz = vary(rng, 160, 270) * contour([0.88, 1.02, 1, 1, 0.99, 0.98], frames)
    hoot = harmonics(rng, pitch_hz, rate_hz, overtones(rng, 6, 9), band(250, 900))
    opening = train(rng, rate_hz, _bladder(rng, rate_hz, 200, 350), 6, 0.012, jitter=0.15)
    return mix(rate_hz, [0, 0.06], [0.5 * unit(opening), unit(voiced(rng, hoot, 0.08, 0.15))])


def cowfish(rng: Generator, rate_hz: int) -> Floats:
    """A boxfish's low, buzzing hum, broken by a few sharp clicks."""
    length_s = vary(rng, 0.9, 2)
    frames = frames_in(length_s, rate_hz)
    pitch_hz = vary(rng, 45, 70) * wobble(rng, frames, 0.03, 12)
    buzz = harmonics(rng, pitch_hz, rate_hz, overtones(rng, 20, 3), band(110, vary(rng, 180, 280)))
    clicks = [rng.uniform(0.5, 1.5) * _bladder(rng, rate_hz, 150, 300) for _ in range(3)]
    return mix(rate_hz, [0, *rng.uniform(0, length_s, 3)], [unit(voiced(rng, buzz)), *clicks])


def triggerfish(rng: Generator, rate_hz: int) -> Floats:
    """Fin spines sweep over a membrane on the bladder, left and right by turns, with a rasp."""
    beat = _bladder(rng, rate_hz, 140, 260)
    frames = frames_in(0.03, rate_hz)
    rasp = (
        vary(rng, 0.15, 0.35) * hiss(rng, frames, rate_hz, band(500, 2000)) * dying(frames, 0.1, 3)
    )
    stroke = mix(rate_hz, [0, 0.003, vary(rng, 0.02, 0.035)], [beat, rasp, 0.7 * beat])
    return train(rng, rate_hz, stroke, int(rng.integers(5, 12)), vary(rng, 0.07, 0.12))


def shrimp_snap(rng: Generator, rate_hz: int) -> Floats:
    """The claw shuts, and within a millisecond the cavitation bubble behind its jet collapses."""
    body_hz = vary(rng, 2000, 6000)
    claw = vary(rng, 0.03, 0.15) * ring(rate_hz, [body_hz], 3)
    modes_hz = [body_hz, vary(rng, 8000, 20_000), vary(rng, 30_000, 90_000)]
    collapse = ring(rate_hz, modes_hz, vary(rng, 0.7, 2), overtones(rng, 3, 8))
    return mix(rate_hz, [0, vary(rng, 3e-4, 8e-4)], [claw, collapse])


def shrimp_crackle(rng: Generator, rate_hz: int) -> Floats:
    """A colony: snaps at random times, a few of them near and most far."""
    count = int(vary(rng, 6, 120))
    snaps = [shrimp_snap(rng, rate_hz) for _ in range(6)]
    parts = [rng.lognormal(0, 0.9) * snaps[pick] for pick in rng.integers(len(snaps), size=count)]
    return mix(rate_hz, rng.uniform(0, vary(rng, 0.5, 2), count), parts)
