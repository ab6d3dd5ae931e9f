"""The sea's background noise, after Wenz's curves."""

import numpy as np
from numpy.random import Generator

from otolith_dsp.arrays import Floats
from otolith_dsp.simulation.synthesis import band, vary
from otolith_dsp.sound import fast_size

# A sample of 1 is this level re 1 uPa. The background then lies near -60 dB re full scale:
# far above 16-bit rounding, and with room for sharp clicks.
FULL_SCALE_DB = 155.0
_HYDROPHONE_CORNER_HZ = 6.0
_HOP_S = 0.5  # frames twice this long shape the spectrum to 1 Hz
# Turbulence, shipping, wind and thermal noise each wander by this much; the last never does.
_WANDER_DB = np.array([2.0, 2.0, 2.5, 0.0])
_WANDER_PERIODS_S = (60.0, 1500.0)
_WANDER_TERMS = 6


def hop_frames(rate_hz: int) -> int:
    return fast_size(_HOP_S * rate_hz)


def frame_hz(rate_hz: int) -> Floats:
    """The frequencies at which `ShapedNoise` takes its spectrum."""
    return np.fft.rfftfreq(2 * hop_frames(rate_hz), 1 / rate_hz)


def wind_db(khz: Floats, wind_m_per_s: float) -> Floats:
    """The noise of the wind on the sea, in dB re 1 uPa^2/Hz."""
    return np.asarray(
        50 + 7.5 * np.sqrt(wind_m_per_s) + 20 * np.log10(khz) - 40 * np.log10(khz + 0.4)
    )


class ShapedNoise:
    """Endless Gaussian noise with a spectrum that may change, independent in each channel.

    Random frames overlap by half under a sine window, which keeps the power constant.
    """

    def __init__(self, rng: Generator, rate_hz: int, channels: int, density: Floats) -> None:
        self._rng = rng
        self._hop = hop_frames(rate_hz)
        window = np.sin(np.pi * (np.arange(2 * self._hop) + 0.5) / (2 * self._hop))
        self._window = (window * np.sqrt(self._hop * rate_hz / 2)).astype(np.float32)
        self._tail = np.zeros((channels, self._hop), np.float32)
        self.next_hop(density)

    def next_hop(self, density: Floats) -> Floats:
        """(channels, hop) samples that move to `density`, in power per hertz at `frame_hz`."""
        shape = (len(self._tail), 2 * len(density))
        spectrum = self._rng.standard_normal(shape, np.float32).view(np.complex64)
        frame = np.fft.irfft(spectrum * np.sqrt(density, dtype=np.float32)) * self._window
        samples = self._tail + frame[:, : self._hop]
        self._tail = frame[:, self._hop :]
        return np.asarray(samples)


class Ambient:
    """One site's noise spectrum as a function of time."""

    def __init__(self, rng: Generator, rate_hz: int) -> None:
        self.hz = frame_hz(rate_hz)
        khz = np.maximum(self.hz, 0.1) / 1000
        shipping, wind_m_per_s = rng.uniform(0.1, 1), vary(rng, 1, 14)
        # Coates's fits to Wenz's curves, in dB re 1 uPa^2/Hz.
        levels_db = np.array(
            [
                17 - 30 * np.log10(khz),
                30 + 20 * shipping + 26 * np.log10(khz) - 60 * np.log10(khz + 0.03),
                wind_db(khz, wind_m_per_s),
                -15 + 20 * np.log10(khz),
            ]
        )
        hydrophone = band(_HYDROPHONE_CORNER_HZ, np.inf, 3)(1000 * khz) ** 2
        self._densities = (10 ** ((levels_db - FULL_SCALE_DB) / 10) * hydrophone).astype(np.float32)
        shape = (len(levels_db), _WANDER_TERMS)
        self._periods_s = np.exp(
            rng.uniform(np.log(_WANDER_PERIODS_S[0]), np.log(_WANDER_PERIODS_S[1]), shape)
        )
        self._phases = rng.uniform(0, 2 * np.pi, shape)

    def density(self, time_s: float) -> Floats:
        """Power per hertz at each of `hz`."""
        waves = np.sin(2 * np.pi * time_s / self._periods_s + self._phases)
        wander_db = _WANDER_DB * waves.sum(axis=1) * np.sqrt(2 / _WANDER_TERMS)
        gains = (10 ** (wander_db / 10)).astype(np.float32)
        return np.asarray((gains[:, None] * self._densities).sum(axis=0))

    def samples(self, rng: Generator, frames: int, rate_hz: int) -> Floats:
        """The first `frames` of one hydrophone's recording."""
        hop = hop_frames(rate_hz)
        noise = ShapedNoise(rng, rate_hz, 1, self.density(0))
        ends = range(hop, frames + hop + 1, hop)
        return np.concatenate([noise.next_hop(self.density(end / rate_hz))[0] for end in ends])[
            :frames
        ]


def ambient_noise(rng: Generator, frames: int, rate_hz: int) -> Floats:
    """Mono float32 background of a random site and wind, near -60 dB re full scale."""
    return Ambient(rng, rate_hz).samples(rng, frames, rate_hz)
