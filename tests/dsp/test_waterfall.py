import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otolith_dsp.live import earphone
from otolith_dsp.live.contrast import Contrast
from otolith_dsp.live.waterfall import COLUMN_S, ROWS, Waterfall, row_frequencies_hz

RATES_HZ = (1000, 2000, 11_025, 44_100, 96_000, 384_000)


def noise(rate_hz, seconds):
    return np.random.default_rng(0).normal(0, 0.01, round(rate_hz * seconds)).astype(np.float32)


def tone(hz, rate_hz, seconds):
    return np.sin(2 * np.pi * hz / rate_hz * np.arange(round(rate_hz * seconds)), dtype=float)


def columns(samples, rate_hz, cuts=()):
    waterfall = Waterfall(rate_hz)
    blocks = np.split(samples.astype(np.float32), sorted(cuts))
    return np.concatenate([*map(waterfall.feed, blocks), waterfall.flush()])


def row_of(hz, rate_hz):
    return abs(np.log(row_frequencies_hz(rate_hz) / hz)).argmin()


@given(st.sampled_from(RATES_HZ[:4]), st.lists(st.floats(0, 1), max_size=12))
def test_the_cut_into_blocks_changes_no_column(rate_hz, shares):
    samples = noise(rate_hz, 2)
    cuts = [round(share * len(samples)) for share in shares]
    np.testing.assert_allclose(
        columns(samples, rate_hz, cuts), columns(samples, rate_hz), rtol=0.01
    )


@pytest.mark.parametrize("frames", [0, 1, 30, 700, 48_000])
def test_a_sound_of_any_length_fills_its_own_time(frames):
    power = columns(noise(48_000, frames / 48_000), 48_000)
    assert power.shape == (round(frames / 48_000 / COLUMN_S), ROWS)
    assert np.isfinite(power).all()


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_a_tone_lies_in_its_own_row_and_nowhere_else(rate_hz):
    for hz in np.geomspace(30, 0.48 * rate_hz, 7):
        power = columns(tone(hz, rate_hz, 1), rate_hz).mean(axis=0)
        assert abs(power.argmax() - row_of(hz, rate_hz)) <= 2
        is_far = abs(np.log2(row_frequencies_hz(rate_hz) / hz)) > 1
        assert power[is_far].max() < 1e-5 * power.max()


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_a_low_pulse_and_a_click_both_stand_out_where_they_are(rate_hz):
    samples = noise(rate_hz, 6)
    # Each is about 20 dB above the noise in the cells that suit it.
    pulse = 0.5 / np.sqrt(rate_hz) * np.hanning(rate_hz) * tone(20, rate_hz, 1)
    samples[2 * rate_hz : 3 * rate_hz] += pulse
    samples[round(4.512 * rate_hz)] += 1
    shades = Contrast().shades(columns(samples, rate_hz))
    low, high = shades[:, row_of(20, rate_hz)], shades[:, -10:].mean(axis=1)
    assert np.flatnonzero(low > 140).mean() * COLUMN_S == pytest.approx(2.5, abs=0.15)
    assert high.argmax() == int(4.512 / COLUMN_S)
    assert high.max() > 140
    assert np.median(shades) < 35


def test_gain_and_offset_change_no_shade():
    samples = noise(8000, 3)
    plain, other = (Contrast().shades(columns(x, 8000)) for x in (samples, samples / 300 + 1e-3))
    assert abs(plain.astype(int) - other).max() <= 2


def test_a_steady_tone_stays_bright_and_a_louder_sea_darkens_again():
    contrast = Contrast()
    loud = 30 * noise(4000, 25) + 0.6 * tone(400, 4000, 25)
    power = columns(np.concatenate([np.zeros(80_000), noise(4000, 25), loud]), 4000)
    seconds = [contrast.shades(second) for second in np.split(power, 70)]
    assert not seconds[5].any()
    assert np.median(seconds[23]) < 35 and np.median(seconds[46]) > 150
    assert np.median(seconds[-1]) < 35
    assert seconds[-1][:, row_of(400, 4000)].min() > 150


@pytest.mark.parametrize("rate_hz", [1000, 44_100, 384_000])
@pytest.mark.parametrize("amplitude", [1e-4, 0.5])
def test_live_sound_keeps_its_pitch_and_comes_at_one_loudness(rate_hz, amplitude):
    samples = (amplitude * (tone(300, rate_hz, 3) + 0.9)).astype(np.float32)
    ear = earphone.Earphone(rate_hz)
    sound = np.concatenate([ear.feed(block) for block in np.array_split(samples, 15)])
    second = sound[-earphone.RATE_HZ :] / 32768
    spectrum = abs(np.fft.rfft(second)) ** 2
    assert spectrum[298:303].sum() > 0.999 * spectrum.sum()
    assert second.std() == pytest.approx(0.04, rel=0.2)


def test_a_blast_after_a_quiet_sea_does_not_overflow():
    ear = earphone.Earphone(48_000)
    blocks = [np.zeros(9600, np.float32), noise(48_000, 1) / 100, tone(500, 48_000, 0.2)]
    silence, quiet, blast = (ear.feed(block.astype(np.float32)).astype(int) for block in blocks)
    assert not silence.any() and quiet.std() > 1000
    assert abs(np.diff(blast[2000:])).max() < 2500 < 20_000 < blast.max()
