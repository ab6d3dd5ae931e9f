"""Whales, dolphins and seals. Each function draws one call; its numbers are the species' range."""

import numpy as np
from numpy.random import Generator

from otolith_dsp.arrays import Floats
from otolith_dsp.simulation.synthesis import (
    band,
    click,
    contour,
    fade,
    frames_in,
    harmonics,
    hiss,
    mix,
    overtones,
    ring,
    tone,
    train,
    unit,
    vary,
    voiced,
    wobble,
)


def _sweep(start_hz: float, end_hz: float, frames: int, bend: float) -> Floats:
    """A glide that moves early where `bend` is above 1, and late where it is below."""
    return np.asarray(end_hz + (start_hz - end_hz) * np.linspace(1, 0, frames) ** bend)


def humpback(rng: Generator, rate_hz: int) -> Floats:
    """A song unit: a moan, cry or groan, clean or rough, through one broad formant."""
    frames = frames_in(vary(rng, 0.5, 3.5), rate_hz)
    base_hz = vary(rng, 70, 900)
    steps = rng.normal(0, vary(rng, 0.05, 0.3), rng.integers(3, 7))
    pitch_hz = base_hz * contour(np.exp(np.cumsum(steps) - steps[0]), frames)
    pitch_hz *= wobble(rng, frames, 0.012, 30)
    formant_hz = max(base_hz, vary(rng, 200, 900))
    formant = band(0.6 * formant_hz, vary(rng, 1.3, 4) * formant_hz)
    call = harmonics(rng, pitch_hz, rate_hz, overtones(rng, 36, rng.uniform(2, 12), 4), formant)
    roughness = vary(rng, 0.02, 0.8) * hiss(rng, frames, rate_hz, band(5, 0.4 * base_hz))
    return voiced(rng, call * (1 + roughness))


def humpback_whup(rng: Generator, rate_hz: int) -> Floats:
    """A low growl that ends in a quick upsweep."""
    frames = frames_in(vary(rng, 0.3, 1.0), rate_hz)
    rise = vary(rng, 2, 6) ** (np.linspace(0, 1, frames) ** rng.uniform(2, 6))
    pitch_hz = vary(rng, 40, 130) * rise * wobble(rng, frames, 0.04, 20)
    formant = band(vary(rng, 70, 200), vary(rng, 300, 900))
    return voiced(rng, harmonics(rng, pitch_hz, rate_hz, overtones(rng, 30, 6), formant), 0.2, 0.1)


def right_whale_upcall(rng: Generator, rate_hz: int) -> Floats:
    frames = frames_in(vary(rng, 0.6, 1.6), rate_hz)
    start_hz = vary(rng, 65, 125)
    shape = np.array([0.0, rng.uniform(-0.05, 0.25), rng.uniform(0.4, 0.8), 1.0])
    pitch_hz = contour(start_hz + vary(rng, 60, 150) * shape, frames) * wobble(rng, frames, 0.01)
    return voiced(rng, harmonics(rng, pitch_hz, rate_hz, overtones(rng, 4, rng.uniform(10, 30))))


def fin_whale(rng: Generator, rate_hz: int) -> Floats:
    """The 20 Hz pulse, or the lower and narrower backbeat that comes between pulses."""
    frames = frames_in(vary(rng, 0.8, 1.5), rate_hz)
    start_hz = rng.uniform(19, 23) if rng.random() < 0.25 else rng.uniform(25, 36)
    pitch_hz = _sweep(start_hz, rng.uniform(14, 18), frames, rng.uniform(1, 1.8))
    return tone(pitch_hz, rate_hz) * fade(frames, rng.uniform(0.3, 0.5), 0.5)


def blue_whale_a(rng: Generator, rate_hz: int) -> Floats:
    """The pulsed half of the north-east Pacific song."""
    frames = frames_in(rng.uniform(0.4, 0.6), rate_hz)
    pitch_hz = np.full(frames, rng.uniform(14.5, 18))
    gains = overtones(rng, 6, 0) * [0.7, 0.15, 0.2, 0.15, 1, 0.2]
    pulse = harmonics(rng, pitch_hz, rate_hz, gains) * fade(frames, 0.3, 0.6)
    return train(
        rng, rate_hz, pulse, int(rng.integers(14, 26)), rng.uniform(0.65, 0.85), drift=0.05
    )


def blue_whale_b(rng: Generator, rate_hz: int) -> Floats:
    """The tonal half: a slowly falling 15 Hz moan whose third harmonic is the strongest."""
    frames = frames_in(rng.uniform(9, 19), rate_hz)
    start_hz = rng.uniform(14.3, 17.5)
    pitch_hz = _sweep(start_hz, start_hz * rng.uniform(0.92, 0.98), frames, rng.uniform(0.8, 2))
    gains = overtones(rng, 6, 0, 4) * [0.4, 0.25, 1, 0.1, 0.03, 0.02]
    return voiced(rng, harmonics(rng, pitch_hz, rate_hz, gains), 0.08, 0.1)


def blue_whale_d(rng: Generator, rate_hz: int) -> Floats:
    frames = frames_in(vary(rng, 1, 4), rate_hz)
    pitch_hz = _sweep(vary(rng, 55, 100), vary(rng, 25, 45), frames, rng.uniform(0.7, 1.3))
    pitch_hz *= wobble(rng, frames, 0.03)
    return voiced(rng, harmonics(rng, pitch_hz, rate_hz, overtones(rng, 2, 22)))


def sei_whale(rng: Generator, rate_hz: int) -> Floats:
    frames = frames_in(vary(rng, 1, 1.9), rate_hz)
    pitch_hz = _sweep(vary(rng, 72, 105), vary(rng, 30, 42), frames, rng.uniform(1.4, 2.4))
    return voiced(rng, harmonics(rng, pitch_hz, rate_hz, overtones(rng, 2, 28)))


def minke_boing(rng: Generator, rate_hz: int) -> Floats:
    """A brief precursor, then a long fading buzz of about 115 pulses a second near 1.4 kHz."""
    frames = frames_in(vary(rng, 1.8, 4), rate_hz)
    along = np.linspace(0, 1, frames)
    pitch_hz = rng.uniform(90, 120) * (1 - 0.1 * np.exp(-30 * along)) * (1 - 0.02 * along)
    centre_hz = rng.uniform(1300, 1500)
    formant = band(0.95 * centre_hz, 1.08 * centre_hz, 9)
    buzz = unit(harmonics(rng, pitch_hz, rate_hz, overtones(rng, 24, 0, 2), formant))
    buzz *= fade(frames, 0.02, 0.3) * np.exp(-rng.uniform(1, 2.5) * along)
    precursor = voiced(rng, hiss(rng, frames_in(0.1, rate_hz), rate_hz, formant))
    return mix(rate_hz, [0, rng.uniform(0.15, 0.3)], [0.25 * precursor, buzz])


def minke_pulse_train(rng: Generator, rate_hz: int) -> Floats:
    frames = frames_in(vary(rng, 0.05, 0.14), rate_hz)
    low_hz = vary(rng, 50, 130)
    thump = hiss(rng, frames, rate_hz, band(low_hz, low_hz * vary(rng, 1.5, 3), 3))
    thump *= fade(frames, 0.2, 0.7)
    pulses = train(
        rng, rate_hz, thump, int(rng.integers(25, 60)), vary(rng, 0.28, 0.55), jitter=0.01
    )
    return voiced(rng, pulses, 0.3, 0.1)


def gray_whale_knocks(rng: Generator, rate_hz: int) -> Floats:
    pitch_hz = vary(rng, 200, 750)
    knock = ring(rate_hz, pitch_hz * np.array([1, vary(rng, 1.4, 2.2)]), vary(rng, 5, 14), [1, 0.4])
    return train(rng, rate_hz, knock, int(rng.integers(4, 16)), vary(rng, 0.1, 0.25), jitter=0.15)


def gray_whale_moan(rng: Generator, rate_hz: int) -> Floats:
    frames = frames_in(vary(rng, 0.7, 2.2), rate_hz)
    pitch_hz = vary(rng, 25, 80) * wobble(rng, frames, 0.1, 4) * wobble(rng, frames, 0.03, 30)
    formant = band(vary(rng, 50, 90), vary(rng, 100, 220), 3)
    return voiced(rng, harmonics(rng, pitch_hz, rate_hz, overtones(rng, 24, 3, 5), formant))


def dolphin_whistle(rng: Generator, rate_hz: int) -> Floats:
    frames = frames_in(vary(rng, 0.25, 1.6), rate_hz)
    low_hz = vary(rng, 3500, 10_000)
    high_hz = min(20_000, low_hz * vary(rng, 1.4, 3.2))
    shape = rng.permutation(np.linspace(0, 1, rng.integers(2, 7)))
    pitch_hz = contour(low_hz * (high_hz / low_hz) ** shape, frames) * wobble(rng, frames, 0.01, 24)
    return voiced(rng, harmonics(rng, pitch_hz, rate_hz, overtones(rng, 3, rng.uniform(12, 28))))


def _dolphin_click(rng: Generator, rate_hz: int) -> Floats:
    """Heard off the beam's axis, as most are: lower than on it, with an echo from the skull."""
    centre_hz = vary(rng, 18_000, 60_000)
    pulse = click(rate_hz, centre_hz, centre_hz * rng.uniform(0.5, 0.8))
    return mix(rate_hz, [0, vary(rng, 3e-5, 2e-4)], [pulse, rng.uniform(-0.5, 0.5) * pulse])


def dolphin_clicks(rng: Generator, rate_hz: int) -> Floats:
    interval_s = vary(rng, 0.02, 0.15)
    count = max(6, round(vary(rng, 0.5, 2.5) / interval_s))
    return train(rng, rate_hz, _dolphin_click(rng, rate_hz), count, interval_s, drift=0.25)


def dolphin_burst_pulse(rng: Generator, rate_hz: int) -> Floats:
    interval_s = vary(rng, 0.0012, 0.007)
    count = round(vary(rng, 0.15, 1) / interval_s)
    pulse = _dolphin_click(rng, rate_hz)
    return voiced(rng, train(rng, rate_hz, pulse, count, interval_s, jitter=0.003), 0.1, 0.1)


def porpoise_clicks(rng: Generator, rate_hz: int) -> Floats:
    pulse = click(rate_hz, rng.uniform(120_000, 140_000), rng.uniform(10_000, 20_000))
    return train(rng, rate_hz, pulse, int(rng.integers(8, 25)), vary(rng, 0.01, 0.07), drift=0.25)


def sperm_whale(rng: Generator, rate_hz: int) -> Floats:
    """Regular clicks. Each echoes to and fro in the head, so it is a fading row of pulses."""
    modes_hz = [vary(rng, 2000, 4000), vary(rng, 5000, 8000), vary(rng, 9000, 14_000)]
    pulse = ring(rate_hz, modes_hz, vary(rng, 1.5, 3), overtones(rng, 3, 3))
    echoes = np.arange(4)
    gains = rng.uniform(0.2, 0.5) ** echoes
    whole = mix(rate_hz, rng.uniform(0.0025, 0.007) * echoes, [gain * pulse for gain in gains])
    return train(rng, rate_hz, whole, int(rng.integers(4, 9)), vary(rng, 0.45, 1), drift=0.06)


def orca_call(rng: Generator, rate_hz: int) -> Floats:
    """A pulsed call in parts, with abrupt steps of pulse rate, and at times a second voice."""
    frames = frames_in(vary(rng, 0.5, 1.8), rate_hz)
    parts = int(rng.integers(1, 4))
    base_hz = vary(rng, 450, 1600)
    steps_hz = base_hz * np.exp(rng.normal(0, 0.3, parts))
    held = np.sort(rng.integers(parts, size=16))
    pitch_hz = contour(steps_hz[held], frames) * wobble(rng, frames, 0.07, 5)
    formant = band(vary(rng, 800, 2500), vary(rng, 3000, 9000))
    call = unit(harmonics(rng, pitch_hz, rate_hz, overtones(rng, 36, 4, 4), formant))
    if rng.random() < 0.4:
        upper_hz = vary(rng, 4500, 9000) * contour([0.75, 1, 1.03, 1.05], frames)
        call += vary(rng, 0.08, 0.3) * harmonics(rng, upper_hz, rate_hz, [1, 0.3])
    return voiced(rng, call, 0.08, 0.15)


def pilot_whale(rng: Generator, rate_hz: int) -> Floats:
    """An arched squeal, rich in harmonics."""
    frames = frames_in(vary(rng, 0.5, 1.2), rate_hz)
    shape = np.array([0.7, 1, 1.15, 0.9]) * rng.lognormal(0, 0.1, 4)
    pitch_hz = vary(rng, 2200, 4200) * contour(shape, frames) * wobble(rng, frames, 0.015, 24)
    return voiced(rng, harmonics(rng, pitch_hz, rate_hz, overtones(rng, 6, rng.uniform(7, 13))))


def seal_bark(rng: Generator, rate_hz: int) -> Floats:
    """A sea lion's bout of short, hoarse, arched barks."""
    frames = frames_in(vary(rng, 0.12, 0.35), rate_hz)
    pitch_hz = vary(rng, 200, 560) * contour([0.8, 1, 1.02, rng.uniform(0.75, 1)], frames)
    formant = band(vary(rng, 350, 600), vary(rng, 900, 2200))
    bark = unit(harmonics(rng, pitch_hz, rate_hz, overtones(rng, 10, 3), formant))
    bark = voiced(rng, bark + vary(rng, 0.02, 0.2) * hiss(rng, frames, rate_hz, formant))
    interval_s = frames / rate_hz + vary(rng, 0.15, 0.8)
    return train(rng, rate_hz, bark, int(rng.integers(2, 8)), interval_s, drift=0.06)
