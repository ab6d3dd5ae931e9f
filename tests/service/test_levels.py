import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import otolith
from otolith import Calibration, OtolithError
from tests.service.support import RATE_HZ, pings


def tone(rate_hz, hz, length_s, taper, end_hz=None):
    times_s = np.arange(round(length_s * rate_hz)) / rate_hz
    sweep = signal.chirp(times_s, hz, length_s, end_hz or hz, phi=-90)
    return sweep * signal.windows.tukey(len(times_s), taper)


def click(rate_hz, hz):
    cycles = np.arange(-200, 200) * hz / rate_hz
    return np.exp(-(cycles**2) / 5) * np.cos(2 * np.pi * cycles)


def burst(rate_hz):
    band = signal.butter(6, [1000, 2000], "band", fs=rate_hz, output="sos")
    return signal.sosfilt(band, np.random.default_rng(1).normal(size=4000)) * np.hanning(4000)


def true_levels(sound, rate_hz):
    arrived = np.r_[0, np.cumsum(sound**2 + 1e-20)]
    first, last = np.interp([0.05, 0.95], arrived / arrived[-1], np.arange(len(arrived)))
    powers = 0.9 * arrived[-1] / (last - first), np.max(sound**2), arrived[-1] / rate_hz
    return pytest.approx(10 * np.log10(powers), abs=0.1)


def levels(detection):
    return np.array([detection.spl_db, detection.peak_db, detection.sel_db])


@pytest.mark.parametrize(
    ("rate_hz", "sound", "hum"),
    [
        (1000, tone(1000, 20.3, 1, 1), 0),
        (16_000, tone(16_000, 3011, 0.01, 0), 0),
        (16_000, tone(16_000, 3011, 1, 0), 0),
        (16_000, tone(16_000, 3011, 1, 0), 0.4),
        (48_000, tone(48_000, 1507, 3, 0.1), 0.4),
        (16_000, tone(16_000, 1000, 0.5, 0.1, 3000), 0),
        (16_000, tone(16_000, 707, 1, 0) * np.exp(np.arange(16_000) / -800), 0),
        (16_000, burst(16_000), 0),
        (48_000, np.tile(np.r_[click(48_000, 9000), np.zeros(4400)], 10), 0),
        (48_000, tone(48_000, 20.3, 1, 1), 0),
        (48_000, tone(48_000, 1000, 0.05, 1), 0),
        (48_000, click(48_000, 800), 0),
        (384_000, click(384_000, 120_000), 0),
    ],
)
def test_levels_are_within_a_tenth_of_a_decibel_on_known_sounds(rate_hz, sound, hum):
    sound, frames = 0.2 * sound / np.abs(sound).max(), np.arange(6 * rate_hz + 2 * len(sound))
    samples = np.random.default_rng(0).normal(0.1, 1e-4, len(frames))
    samples += hum * np.sin(2 * np.pi * 50 * frames / rate_hz)
    samples[4 * rate_hz :][: len(sound)] += sound
    found = [each for each in otolith.detect(samples, rate_hz, classify=False) if each.start_s > 3]
    strongest = max(found, key=lambda each: each.sel_db)
    assert levels(strongest) == true_levels(sound, rate_hz)
    assert strongest.level_unit == "dBFS"


@given(st.integers(50, 30_000), st.booleans())
def test_levels_do_not_depend_on_the_blocks_or_on_a_reused_buffer(frames, early):
    samples = pings((0.0, 6.5, 13.0, 19.8), duration_s=20)
    pipeline, found = otolith.Pipeline(RATE_HZ, classify=False, early=early), []
    for first in range(0, len(samples), frames):
        block = samples[first : first + frames].copy()
        found += pipeline.feed(block)
        block[:] = 1
    found += pipeline.flush()
    assert found == list(otolith.detect(samples, RATE_HZ, classify=False))
    assert [each.sel_db for each in found] == pytest.approx([-40.3] * 4, abs=0.3)


@pytest.mark.parametrize(
    ("settings", "full_scale_db"),
    [
        ({"end_to_end_db": 176.2}, [176.2, 176.2]),
        ({"end_to_end_db": "2 = 176.2"}, [None, 176.2]),
        ({"sensitivity_db": "\u2212170, -165", "gain_db": 20, "full_scale_volts": 10}, [170, 165]),
        ({"sensitivity_db": -170, "gain_db": [0, 6], "full_scale_volts": 1}, [170, 164]),
        (
            {"sensitivity_db": {1: -170}, "full_scale_volts": 1, "end_to_end_db": {"2": 150}},
            [170, 150],
        ),
    ],
)
def test_calibration_moves_each_channels_levels_and_names_their_unit(settings, full_scale_db):
    stereo, calibration = np.column_stack([pings([3.0])] * 2), Calibration(**settings)
    plain = next(otolith.detect(stereo, RATE_HZ, classify=False))
    found = otolith.detect(stereo, RATE_HZ, classify=False, calibration=calibration)
    for detection, offset_db in zip(found, full_scale_db, strict=True):
        assert levels(detection) == pytest.approx(levels(plain) + (offset_db or 0), abs=0.011)
        assert detection.level_unit == ("dB re 1 uPa" if offset_db else "dBFS")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"sensitivity_db": 170, "full_scale_volts": 1}, "such as -170"),
        ({"sensitivity_db": -170}, "needs the full-scale voltage"),
        ({"sensitivity_db": [-170, -170], "full_scale_volts": {1: 1}}, "voltage for channel 2"),
        ({"sensitivity_db": -170, "full_scale_volts": 1, "end_to_end_db": 170}, "not both"),
        ({"end_to_end_db": 176, "gain_db": 6}, "already holds both"),
        ({"end_to_end_db": "176,2"}, "decimal point"),
        ({"end_to_end_db": "nan"}, "got 'nan'"),
        ({"end_to_end_db": "1=176,1=170"}, "each channel once"),
        ({"end_to_end_db": [176, 176, 176]}, "lists 3 channels, but the input has 2"),
        ({"end_to_end_db": {3: 176}}, "names channel 3, but the input has 2"),
    ],
)
def test_a_calibration_that_cannot_be_right_is_refused_with_its_cause(settings, cause):
    with pytest.raises(OtolithError, match=cause):
        otolith.Pipeline(RATE_HZ, classify=False, calibration=Calibration(**settings)).feed(
            np.zeros((10, 2))
        )
