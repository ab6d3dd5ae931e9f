from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from otolith_dsp.features.views import VIEWS, compute_views
from otolith_dsp.sound import Sound

seeds = st.integers(0, 2**32 - 1)
SHAPES = {"gabor": (63,), "tracks": (4, 20), "cubic": (4, 4), "ar": (20, 11), "cepstra": (20, 11)}
OWN_BAND = [*SHAPES, "box"]
# The rest take in all of a clip, and have tests of their own.
BOXED = [name for name, view in VIEWS.items() if not view.whitens_clips and name != "colour"]


def call(rate_hz, seed, *, speed=1.0):
    """A wavering sweep with a harmonic, under 3 kHz at speed 1, at any sample rate."""
    start_hz, end_hz, waver_hz = np.random.default_rng(seed).uniform([300, 900, 2], [500, 1300, 9])
    t = np.arange(round(0.4 / speed * rate_hz)) / rate_hz * speed
    phase = 2 * np.pi * (start_hz * t + (end_hz - start_hz) * t**2 / 0.8)
    phase += 3 * np.sin(2 * np.pi * waver_hz * t)
    return np.sin(np.pi * t / 0.4) ** 2 * (np.sin(phase) + 0.4 * np.sin(2 * phase))


def distance(first, second):
    return np.linalg.norm(first - second) / np.linalg.norm(first)


@given(seeds, st.floats(-120, 120), st.floats(-3, 3))
def test_gain_and_offset_change_no_view(seed, gain_db, offset):
    samples = call(16_000, seed) + np.random.default_rng(seed).normal(0, 0.01, 6400)
    plain = compute_views(Sound.from_clip(samples, 16_000), VIEWS)
    changed = Sound.from_clip((samples + offset) * 10 ** (gain_db / 20), 16_000)
    for name, view in compute_views(changed, VIEWS).items():
        np.testing.assert_allclose(view, plain[name], atol=2e-3, err_msg=name)


@given(seeds, st.sampled_from([11_025, 22_050, 44_100, 96_000, 384_000]))
def test_the_sample_rate_changes_a_view_far_less_than_reversing_the_sound_does(seed, rate_hz):
    def views(samples, rate_hz):
        sound = replace(Sound.from_clip(samples, rate_hz), low_hz=300.0, high_hz=2700.0)
        return compute_views(sound, BOXED)

    plain, backwards = views(call(8000, seed), 8000), views(call(8000, seed)[::-1], 8000)
    for name, view in views(call(rate_hz, seed), rate_hz).items():
        if name in ("box", "contrast", "duration"):
            np.testing.assert_allclose(view, plain[name], atol=0.05, err_msg=name)
        else:
            assert distance(plain[name], view) < 0.25 * distance(plain[name], backwards[name]), name


@given(seeds, st.integers(1, 100_000))
def test_nothing_outside_the_band_is_evidence(seed, extra_bins):
    rng = np.random.default_rng(seed)
    sound = Sound.from_clip(call(16_000, seed), 16_000)
    inside = sound.bins(sound.low_hz, sound.high_hz)
    crowded = rng.normal(0, 1e3, len(sound.spectrum) + extra_bins).astype(np.complex64)
    crowded[inside] = sound.spectrum[inside]
    plain = compute_views(sound, BOXED)
    for name, view in compute_views(replace(sound, spectrum=crowded), BOXED).items():
        np.testing.assert_array_equal(view, plain[name], err_msg=name)


@pytest.mark.parametrize("speed", [1 / 32, 32])
def test_a_call_slowed_or_sped_up_keeps_its_shape_and_moves_only_its_box(speed):
    def views(speed):
        sound = Sound.from_clip(call(8000 * speed, 0, speed=speed), 8000 * speed)
        return compute_views(replace(sound, low_hz=300 * speed, high_hz=2700 * speed), OWN_BAND)

    plain, moved = views(1), views(speed)
    for name in SHAPES:
        assert distance(plain[name], moved[name]) < 1e-3, name
    shift = np.log(speed) * np.array([1, 1, 1, -1, 0, 0, 0])
    np.testing.assert_allclose(moved["box"] - plain["box"], shift, atol=1e-3)


@given(seeds, st.floats(-4, 0), st.sampled_from([1000, 48_000, 384_000]))
@example(0, -4, 384_000)
@example(0, np.log10(40), 2000)
def test_sounds_from_a_tenth_of_a_millisecond_to_40_s_give_finite_views(seed, log_s, rate_hz):
    samples = np.random.default_rng(seed).normal(size=max(2, round(10**log_s * rate_hz)))
    views = compute_views(Sound.from_clip(samples, rate_hz), VIEWS)
    assert all(np.isfinite(view).all() for view in views.values())
    for name, shape in SHAPES.items():
        assert views[name].shape == views[f"paper_{name}"].shape == shape


@pytest.mark.parametrize(
    "box",
    [
        {"low_hz": 30_000.0, "high_hz": 40_000.0},
        {"low_hz": 0.0, "high_hz": 0.0},
        {"start_s": 0.2, "end_s": 0.2001},
        {"spectrum": np.zeros(3585, np.complex64)},
    ],
)
def test_an_empty_or_tiny_box_gives_finite_views(box):
    sound = replace(Sound.from_clip(call(16_000, 0), 16_000), **box)
    assert all(np.isfinite(view).all() for view in compute_views(sound, VIEWS).values())


@given(st.sets(st.sampled_from(sorted(VIEWS)), min_size=1))
def test_a_view_does_not_depend_on_which_others_are_asked_for(names):
    sound = Sound.from_clip(call(8000, 0), 8000)
    together = compute_views(sound, sorted(names))
    for name in names:
        np.testing.assert_array_equal(together[name], compute_views(sound, [name])[name])


@pytest.mark.parametrize("snr_db", [3, 10, 20])
def test_contrast_is_the_power_and_energy_over_the_noise_inside_the_box(snr_db):
    samples = np.random.default_rng(0).normal(size=32_000)
    samples[8000:16_000] *= np.sqrt(1 + 10 ** (snr_db / 10))
    sound = Sound(np.fft.rfft(samples), np.full(16_001, 32_000.0), 4.0, 1.0, 2.0, 500.0, 1000.0)
    _, snr, energy = np.expm1(compute_views(sound, ["contrast"])["contrast"])
    assert snr == pytest.approx(10 ** (snr_db / 10), rel=0.2)
    assert energy == pytest.approx(min(500 * snr, 1e4), rel=1e-3)
