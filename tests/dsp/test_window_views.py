import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from otolith_dsp.continuous.windows import windows_of
from otolith_dsp.features import loudness
from otolith_dsp.features.window_views import WINDOW_VIEWS, compute_window_views
from otolith_dsp.simulation import ship_clip

SHIP = ship_clip(1, rate_hz=4800, duration_s=2, snr_db=10)[0]


def views(samples, rate_hz=4800, names=WINDOW_VIEWS, **options):
    return compute_window_views(windows_of(samples, rate_hz, 2)[0], names, **options)


@pytest.mark.parametrize(("level_db", "sones"), [(20, 0.146), (40, 1), (60, 4.142), (80, 15.843)])
def test_a_tone_of_one_kilohertz_is_as_loud_as_iso_532_2_says(level_db, sones):
    intensities = np.diff(loudness.CELL_EDGES_HZ > 1000) * 10 ** (level_db / 10)
    specific = loudness.specific_loudness(intensities)
    assert specific.sum() * loudness.ERB_STEP == pytest.approx(sones, rel=0.035)
    assert loudness.ERB_NUMBERS[specific.argmax()] == pytest.approx(15.6)


def test_a_window_has_221_values_of_loudness_which_peak_at_its_tone():
    tone = np.sin(2 * np.pi * 124 * np.arange(9600) / 4800).astype(np.float32)
    specific = views(tone)["loudness"]
    assert specific.shape == (221,)
    peak_hz = loudness.erb_number_to_hz(loudness.ERB_NUMBERS[specific.argmax()])
    assert peak_hz == pytest.approx(124, abs=3)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.floats(-4, 4), st.floats(-2, 2))
def test_gain_and_offset_change_no_view(decades, offset):
    plain, changed = views(SHIP), views((SHIP + offset * SHIP.std()) * 10**decades)
    for name, view in plain.items():
        np.testing.assert_allclose(changed[name], view, atol=0.02, err_msg=name)


def test_a_higher_rate_hardly_changes_the_views_below_a_models_top():
    plain = views(SHIP, top_hz=2160)
    for name, view in views(soxr.resample(SHIP, 4800, 48_000), 48_000, top_hz=2160).items():
        assert np.linalg.norm(view - plain[name]) < 0.15 * np.linalg.norm(plain[name]), name


@pytest.mark.parametrize("rate_hz", [1000, 44_100])
@pytest.mark.parametrize("band_hz", [None, (0, 12), (200, 210), (400, 20_000)])
@pytest.mark.parametrize("window_s", [0.5, 3])
def test_a_lone_click_in_any_band_gives_finite_views_of_one_shape(rate_hz, band_hz, window_s):
    samples = np.zeros(rate_hz, np.float32)
    samples[rate_hz // 3] = 1
    window = windows_of(samples, rate_hz, window_s, band_hz=band_hz)[0]
    usual = views(SHIP)
    for name, view in compute_window_views(window, WINDOW_VIEWS).items():
        assert view.shape == usual[name].shape
        assert np.isfinite(view).all(), name
