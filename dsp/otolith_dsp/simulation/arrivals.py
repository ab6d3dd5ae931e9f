"""One sound on its way into a recording: carried to the hydrophones, measured and played out."""

import numpy as np
import soxr
from numpy.random import Generator

from otolith_dsp.arrays import Floats
from otolith_dsp.simulation.kinds import KINDS
from otolith_dsp.simulation.propagation import LONGEST_RANGE_M, Waveguide
from otolith_dsp.simulation.truth import Truth, extent
from otolith_dsp.sound import fast_size

_AUDIBLE_DB = (12.0, 26.0)  # in band; less for sparse pulses, whose peaks stand higher
# A lone click needs more: its whole energy must stand this far over the noise in one hertz.
_AUDIBLE_ENERGY_DB = 27.0
_REACH_M = {"snapping_shrimp": 40.0, "fish": 400.0}  # small animals are heard only near by
_DUTY_SLICES = 200  # enough to tell a train's pulses from its gaps
_FEED_S = 0.25  # resampled at a time, so that a long call never stalls a live reader


class Arrival:
    """A received sound. It is kept at a low rate, and raised to the recording's as it is read."""

    def __init__(self, rng: Generator, name: str, water: Waveguide, rate_hz: int) -> None:
        kind = KINDS[name]
        self._name, self._rate_hz = name, rate_hz
        self._own_hz = own_hz = min(rate_hz, kind.own_rate_hz)
        source = kind.make(rng, own_hz)
        if kind.label == "self_noise":
            self._heard = water.shake(rng, source)
        else:
            reach_m = _REACH_M.get(kind.label, LONGEST_RANGE_M)
            self._heard = water.carry(rng, source, own_hz, reach_m)
        self._heard /= np.abs(self._heard).max()

        first = self._heard[0]
        during = extent(first**2)
        self.onset_s, self.duration_s = during.start / own_hz, (during.stop - during.start) / own_hz
        size = fast_size(len(first))
        bins = extent(np.abs(np.fft.rfft(first, size)) ** 2)
        self.low_hz = max(0.0, (bins.start - 0.5) * own_hz / size)
        self.high_hz = min(0.5, (bins.stop - 0.5) / size) * own_hz
        self._power = float(np.mean(first[during] ** 2, dtype=np.float64))
        self.audible_db = self._draw_audible_db(rng, first[during] ** 2)

        channels = len(self._heard)
        self._resampler = soxr.ResampleStream(own_hz, rate_hz, channels)
        self._ready = np.zeros((0, channels), np.float32)

    def _draw_audible_db(self, rng: Generator, energy: Floats) -> float:
        edges = np.unique(np.linspace(0, len(energy), _DUTY_SLICES, False).astype(int))
        slices = np.add.reduceat(energy, edges, dtype=np.float64)
        duty = slices.sum() ** 2 / (len(slices) * (slices**2).sum())
        cells = self.duration_s * (self.high_hz - self.low_hz)
        least_db = max(
            _AUDIBLE_DB[0] + 5 * np.log10(duty), _AUDIBLE_ENERGY_DB - 10 * np.log10(cells)
        )
        return float(least_db + rng.uniform(0, _AUDIBLE_DB[1] - _AUDIBLE_DB[0]))

    def place(
        self, first_frame: int, noise_power: float, snr_db: float, highest_peak: float = np.inf
    ) -> Truth:
        """Set the level against the noise in the sound's band, and say where the sound will be."""
        gain = min(highest_peak, np.sqrt(10 ** (snr_db / 10) * noise_power / self._power))
        self._heard *= gain
        start_s = first_frame / self._rate_hz + self.onset_s
        return Truth(
            start_s,
            start_s + self.duration_s,
            self.low_hz,
            self.high_hz,
            self._name,
            KINDS[self._name].label,
            float(10 * np.log10(gain**2 * self._power / noise_power)),
        )

    @property
    def finished(self) -> bool:
        return not (self._heard.size or self._ready.size)

    def read(self, frames: int) -> Floats:
        """The next (frames, channels) at the recording's rate, or fewer at the sound's end."""
        parts = [self._ready]
        while self._heard.size and sum(map(len, parts)) < frames:
            fed, self._heard = np.split(self._heard, [round(_FEED_S * self._own_hz)], axis=1)
            parts.append(self._resampler.resample_chunk(fed.T.copy(), last=not self._heard.size))
        samples, self._ready = np.split(np.concatenate(parts), [frames])
        return samples
