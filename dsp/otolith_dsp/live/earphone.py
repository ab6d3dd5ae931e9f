"""A running sound at a rate and a loudness fit for listening."""

import math

import numpy as np
import soxr

from otolith_dsp.arrays import Floats, Integers

RATE_HZ = 48_000
# Of full scale. The background is easy to hear, and a call has 20 dB of room above it.
_BACKGROUND_RMS, _MOST_PEAK = 0.04, 0.9
# The gain falls at once for a loud sound, and comes back too slowly to pump.
_RECOVERY_DB_PER_S = 6.0
# Longer than most calls, which thus stay louder than their background.
_BACKGROUND_S = 5.0
# A mean this long is taken out: DC, and the swell that would use up the range unheard.
_RUMBLE_S = 0.02
_SILENCE = 1e-12


class Earphone:
    """Gives 16-bit samples at `RATE_HZ`. A hydrophone's own level is often far too low to hear."""

    def __init__(self, rate_hz: float) -> None:
        # Better filters hold back a second of a 1 kHz input.
        self._resampler = soxr.ResampleStream(rate_hz, RATE_HZ, 1, quality="LQ")
        self._mean_frames = max(2, round(_RUMBLE_S * rate_hz))
        self._before: Floats | None = None
        self._rms: float | None = None
        self._gain = math.inf

    def feed(self, samples: Floats) -> Integers:
        sound = self._resampler.resample_chunk(self._without_rumble(samples))
        if not len(sound) or (peak := float(abs(sound).max())) < _SILENCE:
            return np.zeros(len(sound), np.int16)
        length_s, rms = len(sound) / RATE_HZ, float(np.sqrt(np.mean(sound**2)))
        self._rms = self._rms or rms
        self._rms *= (rms / self._rms) ** min(1, length_s / _BACKGROUND_S)
        highest = _MOST_PEAK / peak
        recovered = self._gain * 10 ** (_RECOVERY_DB_PER_S * length_s / 20)
        gain = min(_BACKGROUND_RMS / self._rms, highest, recovered)
        first = gain if math.isinf(self._gain) else min(self._gain, highest)
        gains = np.linspace(first, gain, len(sound), dtype=np.float32)
        self._gain = gain
        whole: Integers = (sound * gains * 32767).astype(np.int16)
        return whole

    def _without_rumble(self, samples: Floats) -> Floats:
        count = self._mean_frames
        if self._before is None:
            self._before = np.full(count, samples[:count].mean())
        joined = np.concatenate([self._before, samples])
        self._before = joined[-count:]
        sums = np.cumsum(joined, dtype=np.float64)
        middles = joined[count // 2 + 1 :][: len(samples)]
        return (middles - (sums[count:] - sums[:-count]) / count).astype(np.float32)
