import numpy as np
import pytest
import soxr

from otolith_dsp.features import metrics
from otolith_dsp.features.octaves import highest_band, time_weighted
from otolith_dsp.simulation.seats import MICROPHONES, seat

RATE_HZ = 8_000
TIME_S = np.arange(2 * RATE_HZ) / RATE_HZ
TONE = np.sin(2 * np.pi * 1000 * TIME_S)


def measure(samples, rate_hz=RATE_HZ):
    return metrics.measure(samples, rate_hz, highest_band(RATE_HZ))


def swelling(rate_hz, carrier=TONE):
    return measure(carrier * (1 + np.sin(2 * np.pi * rate_hz * TIME_S)))


def test_a_tone_has_its_level_in_its_own_band_only():
    found = measure(TONE)
    assert [*found] == metrics.names(highest_band(RATE_HZ))
    for name in ("spl", "spl_fast", "spl_mean", "level_1000_hz"):
        assert found[name] == pytest.approx(-3.01, abs=0.15)
    assert max(found["level_800_hz"], found["level_1250_hz"]) < -50
    assert 2 ** found["line_frequency"] == pytest.approx(1000, abs=0.5)


def test_a_tone_on_the_edge_of_two_bands_keeps_its_level():
    found = measure(np.sin(2 * np.pi * 10**3.05 * TIME_S))
    assert found["spl"] == pytest.approx(-3.01, abs=0.05)
    assert found["level_1250_hz"] == pytest.approx(-6.02, abs=0.1)


def test_fluctuation_is_one_vacil_for_the_standard_tone_and_greatest_at_four_hertz():
    strengths = [swelling(hz)[metrics.FLUCTUATION] for hz in (1, 4, 32)]
    assert strengths[1] == pytest.approx(1, abs=0.02)
    assert strengths[2] < 0.15 < strengths[0] < 0.6
    assert measure(TONE)[metrics.FLUCTUATION] < 0.06


def test_the_beat_of_a_noise_is_found():
    noise = np.random.default_rng(0).standard_normal(len(TIME_S))
    assert 2 ** swelling(13, noise)["modulation_rate"] == pytest.approx(13, abs=0.3)


def test_the_sample_rate_does_not_change_the_levels():
    pascals = seat(0, duration_s=0.5)
    assert pascals.shape == (24_000, MICROPHONES)
    high, low = measure(pascals[:, 0], 48_000), measure(soxr.resample(pascals[:, 0], 6, 1))
    for name in ("spl", "spl_compressed", "level_500_hz", "level_2500_hz"):
        assert low[name] == pytest.approx(high[name], abs=0.3)


def test_time_weighting_rises_by_its_time_constant():
    assert time_weighted(np.ones(500), 1000, 0.125)[124] == pytest.approx(1 - 1 / np.e)
