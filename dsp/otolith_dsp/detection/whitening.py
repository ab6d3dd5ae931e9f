"""Cuts a level into half-overlapping spectra, and turns them back into a whitened waveform."""

import numpy as np
from rocket_fft import c2r, r2c

from otolith_dsp.arrays import Complexes, Floats, Record
from otolith_dsp.compiling import helper
from otolith_dsp.detection.intake import is_muted
from otolith_dsp.detection.ring import stretch
from otolith_dsp.detection.state import KEPT_GAINS, KEPT_SPECTRA


def frame_window(size: int) -> Floats:
    """The Vorbis window: its squares overlap to one, and its leakage falls 18 dB an octave."""
    return np.asarray(np.sin(np.pi / 2 * np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2))


@helper
def difference_gain(hz: float, rate_hz: float) -> float:
    """The power gain of the first difference that `analyse` takes."""
    return float(4 * np.sin(np.pi * hz / rate_hz) ** 2)


@helper
def frame_is_muted(stream: Record, level: Record, frame: int) -> bool:
    start = (frame - 1) * level.hop
    return start >= level.length or is_muted(stream, level, start - 1, start + 2 * level.hop)


@helper
def frame_is_typical(stream: Record, level: Record, frame: int) -> bool:
    """Whether the noise may be learnt from it: it is all real sound."""
    inside = frame > 0 and (frame + 1) * level.hop <= level.length
    return inside and not frame_is_muted(stream, level, frame)


@helper
def transform(stream: Record, level: Record, frames: Floats, spectra: Complexes) -> None:
    r2c(frames[:, : 2 * level.hop], spectra[:, : level.hop + 1], stream.axes[:], True, 1.0, 1)


@helper
def analyse(stream: Record, level: Record, ring: Floats, count: int) -> None:
    """Keep the spectra of the next frames.

    They are of the first difference, which removes DC exactly and flattens the sea's red noise
    before it can leak.
    """
    size = 2 * level.hop
    for offset in range(count):
        frame = level.next_frame + offset
        samples = stretch(ring, level, (frame - 1) * level.hop - 1, size + 1)
        later, out, window = samples[1:], stream.frames[offset], level.window[:size]
        audible = np.float32(not frame_is_muted(stream, level, frame))
        for index in range(size):
            out[index] = (later[index] - samples[index]) * window[index] * audible
    first = level.next_frame % KEPT_SPECTRA
    transform(stream, level, stream.frames[:count], level.spectra[first : first + count])


@helper
def tracked_spectrum(level: Record, frame: int) -> Complexes:
    spectrum: Complexes = level.spectra[frame % KEPT_SPECTRA]
    return spectrum[level.first_tracked : level.last_tracked]


@helper
def power_of(spectrum: Complexes, power: Floats) -> None:
    for index in range(len(spectrum)):
        power[index] = spectrum[index].real ** 2 + spectrum[index].imag ** 2


@helper
def gain_of(level: Record, frame: int) -> Floats:
    gain: Floats = level.gains[frame // level.block_frames % KEPT_GAINS]
    return gain


@helper
def design_filter(level: Record, tracker: Record, frame: int) -> None:
    """Set the whitening filter of this frame's block."""
    gain = gain_of(level, frame)
    for index in range(level.first_tracked, level.last_tracked):
        gain[index] = level.passband[index] / np.sqrt(tracker.noise[index])


@helper
def synthesise(stream: Record, level: Record, first: int, count: int) -> None:
    """Whiten these frames, and turn them back into the first rows of `stream.frames`."""
    for frame in range(first, first + count):
        gain, spectrum = gain_of(level, frame), level.spectra[frame % KEPT_SPECTRA]
        out = stream.bins[frame - first]
        for index in range(level.hop + 1):
            out[index] = complex(
                spectrum[index].real * gain[index], spectrum[index].imag * gain[index]
            )
    frames, bins = stream.frames[:count, : 2 * level.hop], stream.bins[:count, : level.hop + 1]
    c2r(bins, frames, stream.axes[:], False, 0.5 / level.hop, 1)


@helper
def overlap_add(level: Record, frame: Floats) -> None:
    """Move the whitened waveform on by one hop, which this frame completes."""
    hop = level.hop
    oldest, middle, newest = level.whitened[:hop], level.whitened[hop:], level.whitened[2 * hop :]
    rising, falling, late, overlap = (
        level.window[:hop],
        level.window[hop:],
        frame[hop:],
        level.overlap[:hop],
    )
    for index in range(hop):
        oldest[index] = middle[index]
    for index in range(hop):
        middle[index] = newest[index]
    for index in range(hop):
        newest[index] = overlap[index] + frame[index] * rising[index]
    for index in range(hop):
        overlap[index] = late[index] * falling[index]
