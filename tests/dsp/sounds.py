"""Made-up sounds whose time, band and strength are known, and ways to run the detector on them."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from otolith_dsp.detection.detector import Detector

# Low enough that a sound 80 dB above it does not clip.
NOISE_RMS = 2e-5
# So few false alarms that any event in a test's minutes of noise is a fault.
RARE_PER_HOUR = 0.01
THIRD_OCTAVE = 0.23
# Exponents of the fall of power with frequency.
WHITE, PINK, RED = 0, 1, 2


class Box(NamedTuple):
    start_s: float
    end_s: float
    low_hz: float
    high_hz: float


def box_of(event):
    return Box(event.start_s, event.end_s, event.low_hz, event.high_hz)


def show(events):
    lines = [
        f"{e.start_s:.4f}-{e.end_s:.4f} s, {e.low_hz:.0f}-{e.high_hz:.0f} Hz, {e.snr_db:.0f} dB"
        + (f", {e.click_count} clicks" if e.click_count else "")
        for e in events
    ]
    return f"{len(events)} events: " + "; ".join(lines)


def detect(samples, rate_hz, **settings):
    detector = Detector(rate_hz, **{"false_alarms_per_hour": RARE_PER_HOUR} | settings)
    return sorted(detector.feed(samples) + detector.flush(), key=box_of)


def touching(events, box):
    return [
        e
        for e in events
        if e.start_s <= box.end_s
        and e.end_s >= box.start_s
        and e.low_hz <= box.high_hz
        and e.high_hz >= box.low_hz
    ]


def is_tight(event, box):
    """Start and end within 10 ms or a tenth of the duration, and the sound's band in the box."""
    slack_s = max(0.01, 0.1 * (box.end_s - box.start_s))
    error_s = max(abs(event.start_s - box.start_s), abs(event.end_s - box.end_s))
    return error_s <= slack_s and bool(touching([event], box))


def assert_boxed(events, *boxes):
    """One tight event for each box, and no other."""
    report = f"{show(events)}, for {[tuple(round(float(v), 4) for v in box) for box in boxes]}"
    assert len(events) == len(boxes), report
    assert all(any(is_tight(event, box) for event in events) for box in boxes), report


def filtered(samples, rate_hz, gain):
    size = scipy.fft.next_fast_len(len(samples), real=True)
    spectrum = scipy.fft.rfft(samples, size)
    spectrum *= gain(scipy.fft.rfftfreq(size, 1 / rate_hz))
    return scipy.fft.irfft(spectrum, size)[: len(samples)]


def noise(seed, duration_s, rate_hz, colour=WHITE):
    """Gaussian noise. Every colour has the density of the white one at a quarter of the rate."""
    count = round(duration_s * rate_hz)
    spare = rate_hz if colour else 0  # cut off again, so that the end does not lead into the start
    white = NOISE_RMS * np.random.default_rng(seed).standard_normal(count + spare, np.float32)
    if not colour:
        return white
    return filtered(white, rate_hz, lambda hz: (4 * np.maximum(hz, 2) / rate_hz) ** (-colour / 2))[
        :count
    ]


def faded(samples):
    ramp = np.sin(np.linspace(0, np.pi / 2, max(2, len(samples) // 25) + 2)[1:-1]) ** 2
    samples[: len(ramp)] *= ramp
    samples[-len(ramp) :] *= ramp[::-1]
    return samples


def sweep(duration_s, rate_hz, from_hz, to_hz):
    pitch_hz = np.linspace(from_hz, to_hz, round(duration_s * rate_hz))
    return faded(np.sin(2 * np.pi * np.cumsum(pitch_hz) / rate_hz))


def hiss(duration_s, rate_hz, low_hz, high_hz):
    white = noise([round(low_hz), round(high_hz)], duration_s, rate_hz)
    return faded(filtered(white, rate_hz, lambda hz: (hz >= low_hz) & (hz <= high_hz)))


def lines(duration_s, rate_hz, pitches_hz, snr_db):
    """Steady tones, each this far above white noise in a band of one hertz."""
    time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    amplitude = 2 * NOISE_RMS * 10 ** (snr_db / 20) / np.sqrt(rate_hz)
    return amplitude * sum(np.sin(2 * np.pi * hz * time_s + hz) for hz in pitches_hz)


def mix_in(samples, rate_hz, start_s, sound):
    first = round(start_s * rate_hz)
    samples[first : first + len(sound)] += sound[: len(samples) - first]


def add(samples, rate_hz, start_s, duration_s, from_hz, to_hz, snr_db=30, shape=sweep):
    """Add a sound this far above white noise in its band, or in a third of an octave if wider."""
    sound = shape(duration_s, rate_hz, from_hz, to_hz)
    low_hz, high_hz = sorted((from_hz, to_hz))
    width_hz = max(high_hz - low_hz, THIRD_OCTAVE * (low_hz + high_hz) / 2)
    rms = NOISE_RMS * np.sqrt(2 * width_hz / rate_hz) * 10 ** (snr_db / 20)
    mix_in(samples, rate_hz, start_s, sound * (rms / np.sqrt(np.mean(sound**2))))
    return Box(start_s, start_s + duration_s, low_hz, high_hz)


def add_click(samples, rate_hz, start_s, peak_db=35, duration_s=0.0003):
    """Add a click at a quarter of the rate, with its peak this far above the noise's RMS."""
    count = max(5, round(duration_s * rate_hz))
    click = np.hanning(count + 2)[1:-1] * np.cos(np.pi / 2 * (np.arange(count) - count // 2))
    mix_in(samples, rate_hz, start_s, NOISE_RMS * 10 ** (peak_db / 20) * click)
    return Box(start_s, start_s + count / rate_hz, rate_hz / 4, rate_hz / 4)


def shrimp(seed, duration_s, rate_hz, snaps_per_s):
    """Noise with snaps at random times, mostly above 2 kHz, peaking 10 to 50 dB above it."""
    rng = np.random.default_rng([seed, 1])
    samples = noise(seed, duration_s, rate_hz)
    count = round(snaps_per_s * duration_s)
    decay = np.exp(-np.arange(rate_hz // 1000) / (0.0002 * rate_hz))
    snaps = np.diff(rng.standard_normal((count, len(decay))) * decay, 2, prepend=0, append=0)
    peaks_db = np.minimum(10 + rng.exponential(9, (count, 1)), 50)
    snaps *= NOISE_RMS * 10 ** (peaks_db / 20) / np.abs(snaps).max(axis=1, keepdims=True)
    firsts = rng.integers(0, len(samples) - len(decay), (count, 1))
    np.add.at(samples, firsts + np.arange(len(decay)), snaps.astype(np.float32))
    return samples


def busy(seed, duration_s, rate_hz):
    """Noise with a sweep, hiss or click train about every second, some of them overlapping."""
    rng = np.random.default_rng([seed, 2])
    samples = noise(seed, duration_s, rate_hz)
    for start_s in rng.uniform(0, duration_s - 0.5, round(duration_s)):
        low_hz = np.geomspace(30, 0.3 * rate_hz, 100)[rng.integers(100)]
        length_s, snr_db = rng.uniform(0.1, 1.5), rng.uniform(10, 40)
        if shape := (sweep, sweep, hiss, None)[rng.integers(4)]:
            add(samples, rate_hz, start_s, length_s, low_hz, 1.5 * low_hz, snr_db, shape)
        else:
            for offset_s in np.linspace(0, 0.4, rng.integers(1, 9)):
                add_click(samples, rate_hz, start_s + offset_s, snr_db + 10)
    return samples
