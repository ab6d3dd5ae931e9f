from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otolith_dsp.errors import OtolithError
from otolith_dsp.simulation import KINDS, PAPER_KINDS, Kind, Sea, ambient_noise, clip, multipath
from otolith_dsp.simulation.ambient import Ambient, hop_frames
from otolith_dsp.simulation.propagation import Waveguide
from otolith_dsp.simulation.ships import Ship
from otolith_dsp.simulation.synthesis import harmonics, tone


def rng(seed=0):
    return np.random.default_rng(seed)


def in_band(samples, rate_hz, low_hz, high_hz):
    hz = np.fft.rfftfreq(len(samples), 1 / rate_hz)
    return np.fft.irfft(np.fft.rfft(samples) * ((hz >= low_hz) & (hz <= high_hz)), len(samples))


def power(samples):
    return np.mean(np.square(samples, dtype=float))


def decibels(ratio):
    return 10 * np.log10(ratio)


def measured_snr_db(mixture, noise, rate_hz, truth):
    during = slice(round(truth.start_s * rate_hz), round(truth.end_s * rate_hz))
    sound, noise = (
        in_band(part, rate_hz, truth.low_hz, truth.high_hz)[during]
        for part in (mixture - noise, noise)
    )
    return decibels(power(sound) / power(noise))


def test_the_papers_fourteen_kinds_are_all_there():
    assert len(set(PAPER_KINDS) & set(KINDS)) == 14


@pytest.mark.parametrize("name", KINDS)
def test_a_kind_fills_its_box_at_the_lowest_rate_that_carries_it(name):
    rate_hz = max(1000, KINDS[name].lowest_rate_hz)
    samples, truth = clip(name, 1, rate_hz=rate_hz, snr_db=70, lead_s=0.2)
    assert samples.dtype == np.float32
    assert np.abs(samples).max() <= 1
    assert (truth.kind, truth.label) == (name, KINDS[name].label)
    assert truth.start_s == pytest.approx(0.2, abs=1.5 / rate_hz)
    assert len(samples) / rate_hz - truth.end_s == pytest.approx(0.2, abs=1.5 / rate_hz)
    assert 0 <= truth.low_hz < truth.high_hz <= rate_hz / 2
    during = samples[round(truth.start_s * rate_hz) : round(truth.end_s * rate_hz)]
    assert len(during) * power(during) > 0.97 * len(samples) * power(samples)
    assert power(in_band(samples, rate_hz, truth.low_hz, truth.high_hz)) > 0.95 * power(samples)


@pytest.mark.parametrize("name", KINDS)
def test_a_kind_varies_and_keeps_clear_of_its_own_nyquist_frequency(name):
    kind = KINDS[name]
    first, second = (kind.synthesise(rng(seed), kind.own_rate_hz) for seed in (1, 2))
    assert len(first) != len(second)
    energy = np.abs(np.fft.rfft(first, 2 ** len(first).bit_length())) ** 2
    assert decibels(energy[-len(energy) // 100 :].sum() / energy.sum()) < -55


def test_a_harmonic_that_rises_past_nyquist_does_not_fold_back():
    samples = np.hanning(8000) * harmonics(rng(), np.linspace(3000, 6000, 8000), 8000, [1])
    assert decibels(power(in_band(samples, 8000, 0, 2800)) / power(samples)) < -80
    assert not samples[3000:].any()


def test_what_lies_above_a_recordings_band_is_left_out_and_not_folded_in():
    def two_tones(_, rate_hz):
        return np.hanning(rate_hz) * sum(tone(np.full(rate_hz, hz), rate_hz) for hz in (100, 700))

    samples = Kind("unknown", two_tones, 8000, 200).make(rng(), 1000)
    assert decibels(power(in_band(samples, 1000, 200, 500)) / power(samples)) < -80


@pytest.mark.parametrize(
    ("name", "rate_hz"), [("rocket", 8000), ("orca_call", 44_100), ("explosion", 96_000)]
)
def test_a_clip_has_the_snr_that_was_asked_for(name, rate_hz):
    samples, truth = clip(name, 3, rate_hz=rate_hz, snr_db=6, lead_s=0.5)
    noise, _ = clip(name, 3, rate_hz=rate_hz, snr_db=-120, lead_s=0.5)
    assert truth.snr_db == pytest.approx(6, abs=0.01)
    assert measured_snr_db(samples, noise, rate_hz, truth) == pytest.approx(6, abs=1)


def test_a_seas_rows_give_the_snr_of_its_sounds():
    options = {"rate_hz": 8000, "kinds": ["rocket"], "ships": False}
    samples, truths = Sea(4, sounds_per_minute=5, **options).read(60 * 8000)
    noise, nothing = Sea(4, sounds_per_minute=0, **options).read(60 * 8000)
    assert nothing == []
    alone = [
        truth
        for before, truth, after in zip(truths, truths[1:], truths[2:], strict=False)
        if before.end_s < truth.start_s and truth.end_s < after.start_s
    ]
    assert alone
    for truth in alone:
        snr_db = measured_snr_db(samples[:, 0], noise[:, 0], 8000, truth)
        assert snr_db == pytest.approx(truth.snr_db, abs=1)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.lists(st.integers(0, 20_000), max_size=12))
def test_the_cut_into_reads_changes_no_sample_and_no_row(seed, cuts):
    options = {"rate_hz": 2000, "channels": 2, "sounds_per_minute": 40}
    whole, truths = Sea(seed, **options).read(20_000)
    sea, told = Sea(seed, **options), []
    for first, last in pairwise([0, *sorted(cuts), 20_000]):
        samples, started = sea.read(last - first)
        np.testing.assert_array_equal(samples, whole[first:last])
        assert all(first / 2000 <= truth.start_s < last / 2000 for truth in started)
        told += started
    assert told == truths


def test_hydrophones_hear_the_same_sounds_in_noise_of_their_own():
    noise, _ = Sea(1, rate_hz=2000, channels=2, sounds_per_minute=0).read(20_000)
    assert abs(np.corrcoef(np.diff(noise.T))[0, 1]) < 0.05
    sea = Sea(1, rate_hz=2000, channels=2, kinds=["fin_whale"], sounds_per_minute=30)
    sounds = (sea.read(20_000)[0] - noise).T
    assert 0.8 < np.corrcoef(sounds)[0, 1] < 1 - 1e-6


def test_ships_come_and_go_at_the_snr_of_their_rows():
    options = {"rate_hz": 1000, "sounds_per_minute": 0}
    samples, truths = Sea(2, **options).read(900_000)
    noise, _ = Sea(2, ships=False, **options).read(900_000)
    assert {truth.label for truth in truths} == {"vessel"}
    first, second = truths[:2]
    assert first.end_s - first.start_s > 60
    between = round(500 * (first.end_s + second.start_s))
    assert samples[between] == noise[between]
    snr_db = measured_snr_db(samples[:, 0], noise[:, 0], 1000, first)
    assert snr_db == pytest.approx(first.snr_db, abs=1)


def test_a_ship_has_lines_and_throbs_at_its_blade_rate():
    ship = Ship(rng(), Ambient(rng(), 4000), Waveguide(rng()), 4000, 0)
    starts_s = ship.end_s / 2 - 5 + np.arange(20) * hop_frames(4000) / 4000
    samples = np.concatenate([ship.next_hop(start_s)[0] for start_s in starts_s])
    hz = np.fft.rfftfreq(len(samples), 1 / 4000)
    assert np.abs(ship.lines_hz - hz[np.abs(np.fft.rfft(samples)).argmax()]).min() < 0.5
    envelope = in_band(samples, 4000, 700, 2000) ** 2
    throb_hz = hz[np.abs(np.fft.rfft(envelope) * (hz > 1)).argmax()]
    assert throb_hz == pytest.approx(ship.shaft_hz * ship.blades, rel=0.02)


def test_wind_noise_falls_by_about_five_decibels_an_octave():
    noise = ambient_noise(rng(), 96_000, 48_000)
    assert noise.shape == (96_000,)
    low, high = (power(in_band(noise, 48_000, hz, hz + 200)) for hz in (2000, 16_000))
    assert decibels(low / high) / 3 == pytest.approx(5.3, abs=1)


def test_multipath_spreads_a_click_and_keeps_its_energy():
    heard = multipath(rng(), np.array([1.0]), 16_000)
    assert np.linalg.norm(heard) == pytest.approx(1, abs=1e-4)
    assert np.abs(heard).max() < 0.9
    assert not multipath(rng(), np.zeros(10), 16_000).any()


def test_a_sea_leaves_out_the_kinds_that_its_rate_cannot_carry():
    assert "fin_whale" in Sea(0, rate_hz=1000).kinds
    assert "porpoise_clicks" not in Sea(0).kinds
    assert Sea(0, rate_hz=384_000).kinds == tuple(KINDS)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: clip("porpoise_clicks", 0), "porpoise_clicks needs a sample rate of at least"),
        (lambda: Sea(0, rate_hz=2000, kinds=["cw"]), "cw needs a sample rate of at least"),
        (lambda: clip("kraken", 0), "no kind of sound is called 'kraken'"),
        (lambda: clip("cw", 0, snr_db=float("nan")), "SNR"),
        (lambda: clip("cw", 0, lead_s=-1), "lead"),
        (lambda: Sea(-1), "seed"),
        (lambda: Sea(0, rate_hz=500), "sample rate"),
        (lambda: Sea(0, channels=0), "channels"),
        (lambda: Sea(0, sounds_per_minute=float("inf")), "sounds per minute"),
        (lambda: Sea(0).read(-1), "frames"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(call, cause):
    with pytest.raises(OtolithError, match=cause):
        call()
