"""Simulated ships and weather are what their truth says."""

import numpy as np
import pytest
from scipy import signal

from otolith_dsp.errors import OtolithError
from otolith_dsp.simulation import SHIP_CLASSES, Sea, ship_clip, weather_clip


def band_power(samples, rate_hz, truth):
    heard = samples[round(truth.start_s * rate_hz) : round(truth.end_s * rate_hz)]
    hz, density = signal.welch(heard, rate_hz, nperseg=rate_hz)
    return density[(hz >= truth.low_hz) & (hz <= truth.high_hz)].sum()


@pytest.mark.parametrize("passing", [False, True])
def test_a_ship_has_the_snr_asked_for(passing):
    (ship, truth), (sea, _) = (
        ship_clip(2, rate_hz=2000, duration_s=40, snr_db=snr_db, passing=passing)
        for snr_db in (0, -40)
    )
    ratio = band_power(ship - sea, 2000, truth) / band_power(sea, 2000, truth)
    assert 10 * np.log10(ratio) == pytest.approx(0, abs=0.6)


@pytest.mark.parametrize("name", SHIP_CLASSES)
def test_takes_of_one_ship_agree_and_ships_of_one_class_differ(name):
    first, again, other = (
        ship_clip(seed, rate_hz=2000, duration_s=1, ship_class=name, take=take)[1]
        for seed, take in ((0, 0), (0, 1), (1, 0))
    )
    orders, same, different = (
        np.array(each.lines_hz[:3]) / each.shaft_hz for each in (first, again, other)
    )
    assert first.shaft_hz != again.shaft_hz == pytest.approx(first.shaft_hz, rel=0.09)
    assert orders == pytest.approx(same)
    assert orders != pytest.approx(different, rel=0.01)


def test_a_shower_is_as_loud_as_its_truth_says_and_has_drops():
    samples, truth = weather_clip("rain", 1, rate_hz=32_000, duration_s=5)
    assert (truth.label, truth.snr_db > 15, truth.high_hz > 10_000) == ("weather", True, True)
    assert np.abs(samples).max() > 7 * samples.std()


def test_weather_comes_over_a_sea_whatever_the_reads():
    options = {"rate_hz": 1000, "sounds_per_minute": 0, "ships": False}
    calm, _ = Sea(1, **options).read(150_000)
    stormy, truths = Sea(1, weather=True, **options).read(150_000)
    sea = Sea(1, weather=True, **options)
    assert np.array_equal(np.concatenate([sea.read(n)[0] for n in (7, 20_000)]), stormy[:20_007])
    assert sorted(truth.kind for truth in truths) == ["rain", "wind"]
    assert np.array_equal(calm[:5000], stormy[:5000])
    assert stormy[-20_000:].std() > 1.2 * calm[-20_000:].std()


@pytest.mark.parametrize(
    "options", [{"ship_class": "raft"}, {"snr_db": np.nan}, {"duration_s": 0}, {"take": -1}]
)
def test_an_impossible_ship_is_refused(options):
    with pytest.raises(OtolithError, match="must be"):
        ship_clip(0, **options)
