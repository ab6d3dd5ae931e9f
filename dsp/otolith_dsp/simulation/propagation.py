"""From a source to the hydrophones, through shallow water."""

import numpy as np
from numpy.random import Generator

from otolith_dsp.arrays import Floats
from otolith_dsp.simulation.synthesis import below_nyquist, fade, vary
from otolith_dsp.sound import fast_size

SOUND_SPEED_M_PER_S = 1500.0
ARRAY_RADIUS_M = 3.0  # hydrophones lie within this of the first
_IMAGE_ORDERS = 4  # round trips between surface and seabed; later ones merge into reverberation
_LATEST_ECHO_S = 0.3
_FAINTEST_ECHO = 0.01  # of the direct path's pressure
_LEAD_FRAMES = 32  # room for the precursor of a delay that is no whole number of samples
LONGEST_RANGE_M = 4000.0
_NEAREST_SHARE = 0.02  # of the longest range at which a sound is heard; few sources come closer
_MOST_ABSORPTION_DB = 12.0  # mid-band; a source much farther off than this would not be heard


def absorption_db_per_m(hz: Floats) -> Floats:
    """Thorp's formula for sea water."""
    khz2 = (hz / 1000) ** 2
    return np.asarray(
        (0.11 * khz2 / (1 + khz2) + 44 * khz2 / (4100 + khz2) + 2.75e-4 * khz2) / 1000
    )


class Waveguide:
    """Water of one depth between a rough surface and a lossy seabed, with hydrophones in it."""

    def __init__(self, rng: Generator, channels: int = 1) -> None:
        self.depth_m = vary(rng, 15, 200)
        self._wave_height_m = vary(rng, 0.02, 0.4)  # root mean square
        self._seabed_db_per_radian = vary(rng, 10, 40)
        self._reverberation_s = vary(rng, 0.3, 3.5)  # to fall by 60 dB
        offsets_m = rng.uniform(-1, 1, (channels, 3)) * ARRAY_RADIUS_M / np.sqrt(3)
        offsets_m[0] = 0
        self.hydrophones_m = offsets_m + np.array([0, 0, self.depth_m * rng.uniform(0.4, 0.85)])

    def carry(
        self, rng: Generator, samples: Floats, rate_hz: int, reach_m: float = LONGEST_RANGE_M
    ) -> Floats:
        """(channels, longer) float32: the sound as heard from a random place, on no set scale."""
        loss_db_per_m = absorption_db_per_m(np.array([rate_hz / 4]))[0]
        farthest_m = min(reach_m, _MOST_ABSORPTION_DB / loss_db_per_m)
        range_m = farthest_m * vary(rng, _NEAREST_SHARE, 1)
        bearing = rng.uniform(0, 2 * np.pi)
        depth_m = self.depth_m * rng.uniform(0.1, 0.9)
        source_m = np.array([range_m * np.cos(bearing), range_m * np.sin(bearing), depth_m])
        earliest_m = np.linalg.norm(self.hydrophones_m - source_m, axis=1).min()
        # Scatter gains on the direct path with range.
        diffuse_share = vary(rng, 0.06, 2) * (range_m / LONGEST_RANGE_M) ** 0.75
        # Absorption adds to the rate at which reverberation dies, and cuts it short in ultrasound.
        decay_s = 1 / (1 / self._reverberation_s + loss_db_per_m * SOUND_SPEED_M_PER_S / 60)
        frames = round((_LATEST_ECHO_S + decay_s) * rate_hz) + 2 * _LEAD_FRAMES
        size = fast_size(len(samples) + frames)
        spectrum = np.fft.rfft(samples.astype(np.float32), size)
        heard = np.empty((len(self.hydrophones_m), len(samples) + frames), np.float32)
        scatters = np.sqrt(diffuse_share) * self._scatter(rng, rate_hz, range_m, decay_s)
        for row, scatter, hydrophone_m in zip(heard, scatters, self.hydrophones_m, strict=True):
            echoes = self._echoes(source_m, hydrophone_m, earliest_m, rate_hz)
            response = np.zeros(size, np.float32)
            response[: len(echoes)] = echoes
            response[_LEAD_FRAMES : _LEAD_FRAMES + len(scatter)] += scatter
            row[:] = np.fft.irfft(spectrum * np.fft.rfft(response), size)[: len(row)]
        return heard

    def shake(self, rng: Generator, samples: Floats) -> Floats:
        """(channels, frames) float32: a sound of the mooring itself, which crosses no water."""
        couplings = rng.uniform(0.5, 1, (len(self.hydrophones_m), 1))
        return (couplings * samples).astype(np.float32)

    def _echoes(
        self, source_m: Floats, hydrophone_m: Floats, earliest_m: float, rate_hz: int
    ) -> Floats:
        """The impulse response of the source's mirror images in the surface and the seabed."""
        orders = np.tile(np.arange(-_IMAGE_ORDERS, _IMAGE_ORDERS + 1), 2)
        mirrored = np.repeat([0, 1], len(orders) // 2)
        rise_m = 2 * orders * self.depth_m + (1 - 2 * mirrored) * source_m[2] - hydrophone_m[2]
        length_m = np.hypot(np.linalg.norm((source_m - hydrophone_m)[:2]), rise_m)
        grazing = np.arcsin(np.abs(rise_m) / length_m)
        surface_bounces = np.abs(orders - mirrored)
        seabed_db = np.abs(orders) * (1 + self._seabed_db_per_radian * np.minimum(grazing, 0.5))
        gains = (-1.0) ** surface_bounces * 10 ** (-seabed_db / 20) * earliest_m / length_m
        delays_s = (length_m - earliest_m) / SOUND_SPEED_M_PER_S
        paths = np.flatnonzero((delays_s < _LATEST_ECHO_S) & (np.abs(gains) > _FAINTEST_ECHO))

        frames = round(delays_s[paths].max() * rate_hz) + 2 * _LEAD_FRAMES
        hz = np.fft.rfftfreq(fast_size(frames), 1 / rate_hz)
        nepers_per_m = absorption_db_per_m(hz) * np.log(10) / 20
        roughness = 2 * (2 * np.pi * hz / SOUND_SPEED_M_PER_S * self._wave_height_m) ** 2
        spectrum = np.zeros(len(hz), complex)
        for path in paths:
            # Waves scatter the highs out of each surface bounce, by Rayleigh's parameter.
            loss = surface_bounces[path] * roughness * np.sin(grazing[path]) ** 2
            loss += nepers_per_m * length_m[path]
            turn = 2 * np.pi * hz * (delays_s[path] + _LEAD_FRAMES / rate_hz)
            spectrum += gains[path] * np.exp(-loss - 1j * turn)
        return np.fft.irfft(spectrum * below_nyquist(hz, rate_hz))[:frames]

    def _scatter(self, rng: Generator, rate_hz: int, range_m: float, decay_s: float) -> Floats:
        """(channels, frames) of diffuse reverberation, of unit energy before absorption."""
        frames = round(decay_s * rate_hz)
        tails = rng.standard_normal((len(self.hydrophones_m), frames), np.float32)
        tails *= 10 ** (-3 * np.linspace(0, 1, frames, dtype=np.float32))
        size = fast_size(frames)
        spectra = np.fft.rfft(tails / np.linalg.norm(tails, axis=1, keepdims=True), size)
        hz = np.fft.rfftfreq(size, 1 / rate_hz)
        # A diffuse field is alike at two points that are close in wavelengths, and only then.
        apart_m = np.linalg.norm(self.hydrophones_m[1:] - self.hydrophones_m[0], axis=1)
        coherence = np.sinc(2 * hz * apart_m[:, None] / SOUND_SPEED_M_PER_S)
        spectra[1:] = coherence * spectra[0] + np.sqrt(1 - coherence**2) * spectra[1:]
        spectra *= 10 ** (-absorption_db_per_m(hz) * range_m / 20)
        # Scatter takes a moment to build up, and must end in silence.
        return np.asarray(np.fft.irfft(spectra)[:, :frames] * fade(frames, 0.002, 0.5))


def multipath(rng: Generator, samples: Floats, rate_hz: int) -> Floats:
    """Mono `samples` through a random channel: the same energy, and up to 4 s longer."""
    heard = Waveguide(rng).carry(rng, samples, rate_hz)[0]
    return np.asarray(heard * (np.linalg.norm(samples) / (np.linalg.norm(heard) or 1)), np.float32)
