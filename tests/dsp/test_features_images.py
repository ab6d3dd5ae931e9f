"""Each image against its formula, written out one cell at a time."""

import cmath
import math
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otolith_dsp.features import images
from otolith_dsp.features.views import compute_views
from otolith_dsp.sound import Sound

walks = st.builds(
    lambda seed, length: np.random.default_rng(seed).normal(size=length).cumsum(),
    st.integers(0, 2**32 - 1),
    st.integers(4, 40),
)


def cells(formula, rows, columns=None):
    return [[formula(i, j) for j in range(columns or rows)] for i in range(rows)]


def test_the_stft_is_the_power_of_a_windowed_fourier_sum():
    series = np.random.default_rng(0).normal(size=160)
    taper = [math.sin(math.pi * (n + 1) / 17) ** 2 for n in range(16)]

    def power(k, frame):
        terms = (
            series[16 * frame + n] * taper[n] * cmath.exp(-2j * math.pi * k * n / 64)
            for n in range(16)
        )
        return abs(sum(terms)) ** 2 / sum(weight**2 for weight in taper)

    np.testing.assert_allclose(images.stft_power(series, 16, 10), cells(power, 33, 10))


@given(walks)
def test_the_gramian_field_is_the_sine_of_the_angle_between_two_points(series):
    x = np.interp(series, [min(series), max(series)], [-1, 1])

    def sine(i, j):
        return math.sqrt(1 - x[i] ** 2) * x[j] - x[i] * math.sqrt(1 - x[j] ** 2)

    np.testing.assert_allclose(images.gramian_field(series), cells(sine, len(x)), atol=1e-7)


@given(st.permutations(range(24)))
def test_the_markov_field_is_the_chance_of_a_step_between_quantile_bins(ranks):
    quarters = [rank // 6 for rank in ranks]

    def chance(i, j):
        following = [after for before, after in pairwise(quarters) if before == quarters[i]]
        return following.count(quarters[j]) / len(following)

    for blur in (0, images.MARKOV_BLUR):
        field = images.markov_field(np.exp(ranks), 4, blur=blur)
        np.testing.assert_allclose(field, cells(chance, 24))


def test_faint_noise_on_a_level_stretch_hardly_moves_the_markov_field():
    series = np.minimum(np.linspace(0, 2, 64), 1)
    noisy = series + np.random.default_rng(0).normal(0, 1e-5, 64)
    np.testing.assert_allclose(images.markov_field(noisy), images.markov_field(series), atol=0.01)


@given(walks, st.integers(1, 3))
def test_the_recurrence_plot_is_the_distance_between_embedded_points(series, dimension):
    def distance(i, j):
        return math.dist(series[i : i + dimension], series[j : j + dimension])

    expected = cells(distance, len(series) - dimension + 1)
    np.testing.assert_allclose(images.recurrence_plot(series, dimension), expected)


@given(st.integers(1, 70), st.integers(1, 70))
def test_a_pixel_is_the_mean_of_the_area_that_it_covers(rows, columns):
    image = np.random.default_rng(0).normal(size=(rows, columns))
    fine = np.kron(image, np.ones((32, 32))).reshape(32, rows, 32, columns)
    np.testing.assert_allclose(images.shrink(image), fine.mean(axis=(1, 3)), atol=1e-9)


@pytest.mark.parametrize("field", images.FIELDS)
def test_a_constant_series_gives_a_plain_image(field):
    assert np.ptp(images.FIELDS[field](np.full(64, 3.0))) == 0


def test_the_contours_follow_a_rising_and_fading_sweep():
    t = np.arange(6400) / 6400
    picture = images.Picture.of(10**-t * np.sin(np.pi * 6400 * (0.2 * t + 0.3 * t**2)))
    middles = (np.arange(2, 62) + 0.5) / 64
    np.testing.assert_allclose(picture.pitch[2:62], 0.2 + 0.6 * middles, atol=0.01)
    expected = np.log10(100**-middles / 2 + 1e-3) / 3
    np.testing.assert_allclose(picture.envelope[2:62], expected, atol=0.01)


def test_a_sound_of_any_length_has_images_of_one_size():
    for frames, kind in product([2, 300, 50_000], images.KINDS):
        sound = Sound.from_clip(np.random.default_rng(0).normal(size=frames), 8000)
        [view] = compute_views(sound, [f"{kind}_image"]).values()
        assert view.shape == (1 if kind == "stft" else 2, 32, 32)
