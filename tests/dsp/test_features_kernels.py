"""Each kernel against a plain statement of its formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, signal

from otolith_dsp.features.gabor import gabor_coefficients
from otolith_dsp.features.slices import (
    FLOOR_POWER,
    LINE_WIDTH,
    cepstra,
    cubic_fits,
    model_slices,
    tracks,
)

seeds = st.integers(0, 2**32 - 1)
lengths = st.integers(1, 3000)


def coloured_noise(seed, length):
    rng = np.random.default_rng(seed)
    resonance = [1, -1.8 * np.cos(rng.uniform(0.2, 3)), 0.81]
    samples = signal.lfilter([1], resonance, rng.normal(size=length)) * np.linspace(1, 0.1, length)
    return (samples / np.sqrt(np.mean(samples**2))).astype(np.float32)


def wavelet_magnitudes(samples, scale, tuning, positions):
    t = (np.arange(len(samples)) - positions[:, None]) / scale
    return np.abs(np.exp(-2j * np.pi * tuning * t - t**2 / 2) @ samples) / np.sqrt(scale)


@given(seeds, st.integers(1, 400), st.sampled_from([2.5, 4.0]))
def test_gabor_coefficients_are_cell_rms_magnitudes_averaged_over_three_tunings(
    seed, length, finest_scale
):
    samples = coloured_noise(seed, length)
    expected = []
    for octave in range(6):
        scale, cells = finest_scale * 2**octave, 32 >> octave
        points = int(length / cells / scale) + 1
        positions = np.floor((np.arange(cells * points) + 0.5) * (length / cells / points))
        tuned = [wavelet_magnitudes(samples, scale, m, positions) for m in (0.8, 0.9, 1.0)]
        by_cell = np.reshape(tuned, (3, cells, points))
        expected.extend(np.sqrt(np.mean(by_cell**2, axis=2)).mean(axis=0))
    expected /= np.linalg.norm(expected)
    # The kernel cuts the Gaussian off at three standard deviations.
    np.testing.assert_allclose(gabor_coefficients(samples, finest_scale), expected, atol=5e-3)


@pytest.mark.parametrize(("octave", "hertz"), list(enumerate([5000, 2500, 1250, 625, 313, 156])))
def test_a_tone_lights_the_octave_that_the_paper_gives_it(octave, hertz):
    tone = np.sin(2 * np.pi * hertz / 20_000 * np.arange(8000)).astype(np.float32)
    rows = np.split(gabor_coefficients(tone, 4.0), [32, 48, 56, 60, 62])
    assert np.argmax([row.mean() for row in rows]) == octave


@given(seeds, lengths)
def test_ar_coefficients_solve_the_yule_walker_equations_of_each_slice(seed, length):
    samples = coloured_noise(seed, length)
    slices = model_slices(samples)
    for index, piece in enumerate(np.split(samples, np.arange(1, 20) * length // 20)):
        lags = np.zeros(12)
        if len(piece):
            tapered = piece * (1 - ((2 * np.arange(len(piece)) + 1) / len(piece) - 1) ** 2)
            full = np.correlate(np.concatenate([tapered, np.zeros(11)]), tapered, "valid")
            lags = full / full[0] * np.mean(piece.astype(float) ** 2)
        lags *= np.exp(-0.5 * (np.pi * LINE_WIDTH * np.arange(12)) ** 2)
        lags[0] += FLOOR_POWER
        assert slices.power[index] == pytest.approx(lags[0])
        expected = linalg.solve_toeplitz(lags[:11], lags[1:])
        np.testing.assert_allclose(slices.ar[index], expected, atol=1e-8)


@given(seeds, lengths)
def test_cepstra_are_the_inverse_transform_of_the_log_ar_spectrum(seed, length):
    slices = model_slices(coloured_noise(seed, length))
    response = np.fft.rfft(np.hstack([np.ones((20, 1)), -slices.ar]), 8192)
    expected = np.fft.irfft(-np.log(np.abs(response) ** 2))[:, 1:12]
    np.testing.assert_allclose(cepstra(slices), expected, atol=1e-6)


@given(seeds, st.integers(200, 3000))
def test_tracks_are_the_peak_spread_energy_and_mean_of_each_ar_spectrum(seed, length):
    slices = model_slices(coloured_noise(seed, length))
    frequencies = (np.arange(128) + 0.5) / 128
    for ar, power, column in zip(slices.ar, slices.power, tracks(slices).T, strict=True):
        spectrum = np.abs(signal.freqz([1], [1, *-ar], np.pi * frequencies)[1]) ** 2
        mean = np.average(frequencies, weights=spectrum)
        spread = np.sqrt(np.average((frequencies - mean) ** 2, weights=spectrum))
        expected = [frequencies[spectrum.argmax()], 2 * spread, np.log10(power) / 3, mean]
        np.testing.assert_allclose(column, expected, atol=1e-8)


def test_the_dominant_tone_follows_a_sweep():
    sweep = np.sqrt(2) * signal.chirp(np.arange(4000), 0.05, 4000, 0.45)
    dominant = tracks(model_slices(sweep.astype(np.float32)))[0]
    # It moves 0.02 either way within a slice, and the spectrum is read every 0.008.
    np.testing.assert_allclose(dominant, np.linspace(0.12, 0.88, 20), atol=0.024)


@given(seeds)
def test_cubic_fits_are_the_least_squares_cubics(seed):
    four_tracks = np.random.default_rng(seed).normal(size=(4, 20))
    time = np.linspace(-1, 1, 20)
    for track, fit in zip(four_tracks, cubic_fits(four_tracks), strict=True):
        expected = np.polyval(np.polyfit(time, track, 3), time)
        np.testing.assert_allclose(np.polynomial.legendre.legval(time, fit), expected, atol=1e-9)
