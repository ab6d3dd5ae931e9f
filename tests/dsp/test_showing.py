import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otolith_dsp.showing import playback, spectrogram
from otolith_dsp.showing.box import Box, Excerpt

SOUNDS = {
    "fin whale": (1000, 20, 1.0),
    "ping": (48_000, 3000, 0.2),
    "porpoise": (384_000, 130_000, 0.0002),
}


def excerpt(rate_hz, hz, length_s, *, energy_db=20, rumble=0.0):
    """A tone burst from 10.5 s. `energy_db` is over the noise in one time-frequency cell."""
    samples = np.random.default_rng(0).normal(0, 1e-4, round((length_s + 1) * rate_hz))
    samples += rumble * (1 + np.sin(2 * np.pi * hz / 20 * np.arange(len(samples)) / rate_hz))
    count = round(length_s * rate_hz)
    burst = np.hanning(count) * np.sin(2 * np.pi * hz / rate_hz * np.arange(count))
    burst *= 1e-4 * 10 ** (energy_db / 20) * (2 / (burst @ burst)) ** 0.5
    samples[rate_hz // 2 :][:count] += burst
    box = Box(10.5, 10.5 + length_s, hz - 2 / length_s, hz + 2 / length_s)
    return Excerpt(samples.astype(np.float32), rate_hz, 10.0, box)


@pytest.mark.parametrize("name", SOUNDS)
@pytest.mark.parametrize("energy_db", [20, 70])
def test_a_faint_or_loud_sound_is_the_brightest_thing_on_a_dark_ground(name, energy_db):
    sound = excerpt(*SOUNDS[name], energy_db=energy_db)
    frame = spectrogram.close_frame(sound)
    shades = spectrogram.draw(sound, frame, 240, 150)
    rows, columns = np.nonzero(shades == shades.max())
    at_s = frame.start_s + (columns.mean() + 0.5) / 240 * frame.length_s
    hz = frame.high_hz * (frame.low_hz / frame.high_hz) ** ((rows.mean() + 0.5) / 150)
    assert sound.box.start_s < at_s < sound.box.end_s
    assert sound.box.low_hz < hz < sound.box.high_hz
    assert shades.max() > 240 and np.median(shades) < 64


def test_gain_and_offset_do_not_change_a_picture():
    sound = excerpt(*SOUNDS["ping"])
    other = sound._replace(samples=300 * sound.samples + 0.5)
    frame = spectrogram.whole_frame(sound)
    first, second = (spectrogram.draw(each, frame, 200, 100).astype(int) for each in (sound, other))
    assert np.abs(first - second).max() <= 2


@pytest.mark.parametrize(("name", "speed"), [("fin whale", 32), ("ping", 1), ("porpoise", 1 / 32)])
def test_a_sound_is_heard_over_a_rumble_far_louder_than_itself(name, speed):
    sound = excerpt(*SOUNDS[name], energy_db=50, rumble=0.3)
    samples, _ = playback.for_listening(sound, speed)
    first, last = (round((s - 10) / speed * playback.RATE_HZ) for s in sound.box[:2])
    own = samples[first:last]
    peak_hz = np.abs(np.fft.rfft(own)).argmax() * playback.RATE_HZ / len(own)
    assert peak_hz == pytest.approx(SOUNDS[name][1] * speed, rel=0.05)
    assert own.std() == pytest.approx(0.125, rel=0.1) and np.abs(samples).max() < 1


def test_a_slowed_clip_is_cut_to_a_minute_around_the_sound():
    samples, part = playback.for_listening(excerpt(*SOUNDS["ping"]), 1 / 64)
    assert len(samples) == 60 * playback.RATE_HZ
    assert (part.start_s + part.end_s) / 2 == pytest.approx(10.6, abs=0.001)


@settings(max_examples=80, deadline=None)
@given(
    st.sampled_from([1, 2, 7, 100, 5000]),
    st.sampled_from([1000, 44_100, 384_000]),
    st.lists(st.floats(-1, 6), min_size=2, max_size=2).map(sorted),
    st.lists(st.floats(0, 200_000), min_size=2, max_size=2).map(sorted),
    st.sampled_from([spectrogram.close_frame, spectrogram.whole_frame]),
    st.sampled_from([(8, 8), (333, 97)]),
    st.sampled_from([0.5, 1, 64]),
)
def test_any_box_in_any_clip_is_drawn_and_played(count, rate_hz, times, band, frame, size, speed):
    samples = np.random.default_rng(0).normal(0, 0.1, count).astype(np.float32)
    sound = Excerpt(samples, rate_hz, 0.0, Box(*times, *band))
    with np.errstate(invalid="raise", divide="raise", over="raise"):
        extent = frame(sound)
        assert spectrogram.draw(sound, extent, *size).shape == size[::-1]
        assert np.abs(playback.for_listening(sound, speed)[0]).max() < 1
    assert 0 <= extent.start_s < extent.end_s <= sound.end_s
    assert 0 < extent.low_hz < extent.high_hz <= rate_hz / 2
