import numpy as np
import pytest
from scipy import signal

from benchmarks.boxes import judge
from benchmarks.common import pair, poisson_interval
from benchmarks.false_alarms import colouring
from benchmarks.latency import delays_s
from benchmarks.sensitivity import LEVELS_DB, half_recall


def box(start_s, end_s, low_hz=100, high_hz=200):
    return {"start_s": start_s, "end_s": end_s, "low_hz": low_hz, "high_hz": high_hz}


def test_one_box_finds_only_one_sound():
    assert pair([box(0, 2)], [box(0, 0.5), box(1.5, 2)]).count(None) == 1


def test_a_wide_box_is_left_for_the_sound_that_has_no_other():
    wide, narrow = box(0, 2), box(0, 0.5)
    assert pair([wide, narrow], [box(0, 0.5), box(1.5, 2)]) == [narrow, wide]


def test_a_box_that_is_too_long_or_in_another_band_finds_nothing():
    assert pair([box(0, 4), box(0, 1, 900, 1000)], [box(0, 1)]) == [None]


def test_half_recall_and_its_error_match_a_known_detector():
    thresholds_db = np.random.default_rng(0).normal(20, 3, (500, len(LEVELS_DB), 10))
    levels_db, errors_db = np.transpose([half_recall(np.c_[LEVELS_DB] > t) for t in thresholds_db])
    assert levels_db.mean() == pytest.approx(20, abs=0.1)
    assert errors_db.mean() == pytest.approx(levels_db.std(), rel=0.1)


def test_poisson_intervals_match_the_tables():
    assert poisson_interval(0) == pytest.approx((0, 3.689), abs=0.001)
    assert poisson_interval(10) == pytest.approx((4.795, 18.390), abs=0.001)


@pytest.mark.parametrize(("colour", "db_per_decade"), [("pink", -10), ("brown", -20), ("blue", 10)])
def test_each_colour_has_its_slope(colour, db_per_decade):
    low, high = abs(signal.sosfreqz(colouring(colour, 48_000), [30, 3000], fs=48_000)[1])
    assert 20 * np.log10(high / low) / 2 == pytest.approx(db_per_decade, abs=0.3)


def test_a_scrap_in_another_band_counts_as_a_second_detection():
    assert judge([box(1, 1.1, 900, 1000), box(1.25, 2)], box(1, 2)) == (2, 0.25, 0)


def test_delay_runs_from_the_block_with_the_last_sample_to_the_first_word():
    heard = [(1.05, box(1, 1.1, 900, 1000)), (1.2, box(1, 1.1)), (5.0, box(1, 1.1))]
    delay_s, missed = delays_s(heard, [box(1, 1.095), box(3, 3.1)], 48_000)
    assert delay_s == pytest.approx(0.1)
    assert np.isnan(missed)
