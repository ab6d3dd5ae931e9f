"""Cuts an event's raw sound out of the ring, with the noise as it was when the event began."""

import numpy as np
import scipy.fft

from otolith_dsp.arrays import Floats, Records
from otolith_dsp.detection.outline import Outline
from otolith_dsp.detection.ring import read
from otolith_dsp.detection.state import KEPT_NOISE_BLOCKS
from otolith_dsp.detection.whitening import difference_gain
from otolith_dsp.sound import Sound, fast_size

# A sound in digital silence is given a flat noise this far under its strongest bin.
_SILENCE_DEPTH = 1e-6


def _noise_density(levels: Records, blocks: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Rising frequencies, and the two-sided noise density at each, across the pyramid."""
    all_hz, densities = [np.zeros(0)], [np.zeros(0)]
    covered_hz = 0.0
    for level, block in reversed(list(zip(levels, blocks, strict=False))):
        bin_hz, rate_hz = float(level["bin_hz"]), float(level["rate_hz"])
        low, high = max(int(level["low_bin"]), int(covered_hz / bin_hz) + 1), int(level["high_bin"])
        power = level["floors"][block % KEPT_NOISE_BLOCKS, low:high]
        if block >= 0 and low < high and 0 < power[0] < np.inf:
            hz = np.arange(low, high) * bin_hz
            all_hz.append(hz)
            densities.append(power / (difference_gain(hz, rate_hz) * (level["hop"] * rate_hz)))
            covered_hz = hz[-1]
    return np.concatenate(all_hz), np.concatenate(densities)


def cut(outline: Outline, ring: Floats, levels: Records) -> tuple[Sound, float]:
    """The sound in its rough box, and the time in the stream at which its span starts.

    The noise power is that of a stretch as long as the whole span.
    """
    level = levels[outline.level]
    step, rate_hz = int(level["step"]), float(level["rate_hz"])
    first, last = outline.cut_start // step, -(-outline.cut_end // step)
    samples = read(ring, level, first, last)
    samples -= samples.mean()
    fade = min(outline.hop // step, len(samples) // 2)
    ramp = np.sin(np.linspace(0, np.pi / 2, fade, dtype=np.float32)) ** 2
    samples[:fade] *= ramp
    samples[len(samples) - fade :] *= ramp[::-1]
    size = fast_size(len(samples))
    spectrum = scipy.fft.rfft(samples, size)

    hz, density = _noise_density(levels, outline.noise_blocks)
    if len(hz):
        noise = np.interp(
            np.arange(len(spectrum)), hz * (size / rate_hz), density * (size * rate_hz)
        )
    else:
        noise = np.full(len(spectrum), _SILENCE_DEPTH * float(np.abs(spectrum).max()) ** 2 + 1e-30)
    origin_s = first / rate_hz
    start_s = max(0.0, (outline.start / step - first) / rate_hz)
    end_s = min(outline.end / step - first, len(samples)) / rate_hz
    box = (start_s, end_s, outline.low_hz, outline.high_hz)
    return Sound(spectrum, noise.astype(np.float32), size / rate_hz, *box), origin_s
