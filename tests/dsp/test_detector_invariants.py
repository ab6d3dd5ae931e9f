import itertools
import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from otolith_dsp.detection.detector import HISTORY_S, Detector
from otolith_dsp.errors import OtolithError
from tests.dsp.sounds import (
    NOISE_RMS,
    PINK,
    RED,
    WHITE,
    Box,
    add,
    add_click,
    assert_boxed,
    box_of,
    busy,
    detect,
    hiss,
    lines,
    mix_in,
    noise,
    show,
    shrimp,
    sweep,
    touching,
)

RATE_HZ = 8_000
seeds = st.integers(0, 2**16)
# A smaller seed is no simpler a case, so shrinking would only take time.
unshrunk = settings(max_examples=10, phases=[Phase.generate])


def run_in_blocks(samples, rate_hz, sizes, early=False):
    detector, events, first = Detector(rate_hz, early=early), [], 0
    for size in itertools.cycle(sizes):
        if first >= len(samples):
            break
        events += detector.feed(samples[first : first + size])
        first += size
    return events + detector.flush()


def exactly(events):
    """All that the final events hold, down to the bytes that features are made from."""
    return [
        (replace(e, sound=None), e.sound.spectrum.tobytes(), e.sound.noise_power.tobytes())
        for e in sorted(events, key=box_of)
        if e.final
    ]


def assert_same_boxes(events, expected, shift_s=0.0, slack_s=0.002):
    def unmatched(these, those, shift_s):
        return [
            e
            for e in these
            if not any(
                abs(e.start_s + shift_s - other.start_s) <= slack_s
                and abs(e.end_s + shift_s - other.end_s) <= slack_s
                and (e.low_hz, e.high_hz) == pytest.approx((other.low_hz, other.high_hz), rel=0.01)
                and e.click_count == other.click_count
                for other in those
            )
        ]

    new, lost = unmatched(events, expected, shift_s), unmatched(expected, events, -shift_s)
    new = [replace(e, start_s=e.start_s + shift_s, end_s=e.end_s + shift_s) for e in new]
    assert not new and not lost, f"of {len(expected)}, lost {show(lost)}, and gained {show(new)}"
    assert len(events) == len(expected)


def assert_well_formed(events, duration_s, low_hz, high_hz):
    for e in events:
        assert 0 <= e.start_s < e.end_s <= duration_s + 1e-9, show([e])
        assert low_hz <= e.low_hz < e.high_hz <= high_hz, show([e])
        assert e.low_hz <= e.peak_hz <= e.high_hz, show([e])
        assert math.isfinite(e.snr_db) and np.isfinite(e.sound.spectrum).all(), show([e])
        assert (e.click_count is None) == (e.click_interval_s is None), show([e])
    assert len({e.number for e in events}) == len(events)


@unshrunk
@given(seeds, st.lists(st.integers(100, 70_000), min_size=1, max_size=5), st.booleans())
def test_the_cut_into_blocks_never_changes_an_event(seed, sizes, early):
    samples = busy(seed, 15, RATE_HZ)
    samples[60_000:61_000], samples[90_000:90_003] = 0, np.nan
    whole = run_in_blocks(samples, RATE_HZ, [len(samples)])
    assert whole
    assert exactly(run_in_blocks(samples, RATE_HZ, [1, 0, *sizes], early)) == exactly(whole)


def test_one_sample_at_a_time_gives_the_same_events():
    samples = busy(1, 9, 1_000)
    whole = run_in_blocks(samples, 1_000, [len(samples)])
    assert whole
    assert exactly(run_in_blocks(samples, 1_000, [1])) == exactly(whole)


def test_live_blocks_among_shrimp_give_the_same_events():
    samples = shrimp(1, 30, 24_000, 50)
    add(samples, 24_000, 12, 1, 5_000, 8_000)
    whole = run_in_blocks(samples, 24_000, [len(samples)])
    assert whole
    assert exactly(run_in_blocks(samples, 24_000, [240], early=True)) == exactly(whole)


@unshrunk
@given(seeds)
def test_every_event_announced_early_ends_with_one_final_version(seed):
    events = run_in_blocks(busy(seed, 30, RATE_HZ), RATE_HZ, [4_000], early=True)
    assert not all(e.final for e in events)
    for number in {e.number for e in events}:
        versions = [e for e in events if e.number == number]
        assert [e.final for e in versions] == [False] * (len(versions) - 1) + [True], show(versions)


def test_feeding_leaves_the_callers_samples_alone():
    samples = busy(1, 8, RATE_HZ)
    samples[50_000] = np.nan
    before = samples.tobytes()
    detect(samples, RATE_HZ)
    assert samples.tobytes() == before


@unshrunk
@given(seeds, st.floats(-80, 90))
def test_gain_never_changes_a_box(seed, gain_db):
    samples = busy(seed, 15, RATE_HZ)
    expected = detect(samples, RATE_HZ)
    assert expected
    assert_same_boxes(detect(samples * 10 ** (gain_db / 20), RATE_HZ), expected)


@pytest.mark.parametrize("offset_in_rms", [3, -100, 3_000])
@pytest.mark.parametrize("seed", range(3))
def test_dc_offset_never_changes_a_box(seed, offset_in_rms):
    samples = busy(seed, 15, RATE_HZ)
    expected = detect(samples, RATE_HZ)
    assert expected
    assert_same_boxes(detect(samples + offset_in_rms * NOISE_RMS, RATE_HZ), expected)


@pytest.mark.parametrize(
    "rate_hz", [1_000, 2_000, 5_512.5, 8_000, 22_050, 44_100, 48_000, 96_000, 250_000, 384_000]
)
def test_a_sound_has_the_same_box_at_every_rate(rate_hz):
    def heard_at(rate_hz):
        samples = noise(1, 7, rate_hz)
        call = add(samples, rate_hz, 1.5, 0.8, 150, 300)
        grunt = add(samples, rate_hz, 4.5, 0.5, 200, 400, shape=hiss)
        events = detect(samples, rate_hz)
        assert_boxed(events, call, grunt)
        return events

    for event, other in zip(heard_at(rate_hz), heard_at(4_000), strict=True):
        assert box_of(event)[2:] == pytest.approx(box_of(other)[2:], rel=0.1)
        assert event.snr_db == pytest.approx(other.snr_db, abs=2)


@pytest.mark.parametrize(("scene", "early"), [("busy", True), ("shrimp", False), ("shrimp", True)])
def test_memory_does_not_grow_with_the_stream(scene, early):
    rate_hz = 2_000 if scene == "busy" else 12_000
    samples = busy(1, 30, rate_hz) if scene == "busy" else shrimp(1, 30, rate_hz, 100)
    detector, held_bytes, counts = Detector(rate_hz, early=early), [], []
    detector.feed(samples)
    tracemalloc.start()
    try:
        for _ in range(6):
            counts.append(len(detector.feed(samples)))
            held_bytes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sum(counts[3:]) >= sum(counts[:3]) / 2 > 0, "a full table must not make it deaf"
    assert min(held_bytes[4:]) < max(held_bytes[:2]) + 50_000, held_bytes


@pytest.mark.parametrize("duration_s", [1, 12])
@pytest.mark.parametrize("rate_hz", [2_000, 48_000])
@pytest.mark.parametrize("kind", ["click", "ping", "hiss"])
@pytest.mark.parametrize("margin_s", [0, 0.015])
def test_sounds_in_the_first_and_last_50_ms_are_found(margin_s, kind, rate_hz, duration_s):
    samples = noise(2, duration_s, rate_hz)
    if kind == "click":
        starts_s = margin_s, duration_s - margin_s - 5 / min(rate_hz, 16_000)
        boxes = [add_click(samples, rate_hz, start_s) for start_s in starts_s]
    else:
        low_hz = 0.2 * rate_hz
        sound = (low_hz, low_hz, 30, sweep) if kind == "ping" else (low_hz, 2 * low_hz, 30, hiss)
        starts_s = margin_s, duration_s - margin_s - 0.03
        boxes = [add(samples, rate_hz, start_s, 0.03, *sound) for start_s in starts_s]
    events = detect(samples, rate_hz)
    assert all(touching(events, box) for box in boxes), show(events)


@pytest.mark.parametrize("rate_hz", [2_000, 16_000])
@pytest.mark.parametrize("extra", ["nothing", "lines", "dc", "swell"])
@pytest.mark.parametrize("colour", [WHITE, RED])
def test_the_edges_of_a_file_add_no_events(colour, extra, rate_hz):
    events = []
    for seed, duration_s in enumerate([0.31, 1.013, 2.507, 4.99, 5.003, 8.77]):
        samples = noise(seed, duration_s, rate_hz, colour)
        samples += {
            "nothing": 0,
            "lines": lines(duration_s, rate_hz, [50, 150, 311.7, 0.37 * rate_hz], 70),
            "dc": 1_000 * NOISE_RMS,
            "swell": lines(duration_s, rate_hz, [0.4], 90),
        }[extra]
        events += detect(samples, rate_hz)
    assert not events, show(events)


def test_cutting_real_background_adds_no_events_at_the_cuts(data):
    added = []
    for path in sorted((data / "background").glob("*.flac")):
        samples, rate_hz = soundfile.read(path, 200_000, dtype="float32")
        uncut = detect(samples, rate_hz, false_alarms_per_hour=100)
        for start_s, duration_s in zip(range(5, 95, 9), itertools.cycle([1, 3, 7])):
            for e in detect(samples[start_s * rate_hz :][: duration_s * rate_hz], rate_hz):
                box = Box(start_s + e.start_s, start_s + e.end_s, e.low_hz, e.high_hz)
                if min(e.start_s, duration_s - e.end_s) < 0.2 and not touching(uncut, box):
                    added.append(e)
    assert not added, show(added)


@pytest.mark.parametrize("rate_hz", [1_000, 44_100, 384_000])
@pytest.mark.parametrize("count", [0, 1, 2, 3, 31, 33, 100, 1_000])
def test_a_very_short_stretch_of_noise_gives_no_events(count, rate_hz):
    events = detect(noise(count, count / rate_hz, rate_hz), rate_hz)
    assert not events, show(events)


@pytest.mark.parametrize("duration_s", [0.1, 0.5])
def test_a_click_in_a_very_short_file_is_found(duration_s):
    samples = noise(1, duration_s, 48_000)
    box = add_click(samples, 48_000, duration_s / 2)
    assert_boxed(detect(samples, 48_000), box)


def test_a_flushed_detector_has_nothing_more_and_takes_nothing_more():
    detector = Detector(RATE_HZ)
    detector.feed(busy(1, 3, RATE_HZ))
    assert detector.flush()
    assert detector.flush() == []
    assert detector.settled_s == math.inf
    with pytest.raises(OtolithError, match="flushed"):
        detector.feed(np.zeros(1, np.float32))


def assert_late_runs_agree(samples, rate_hz):
    whole, grid = detect(samples, rate_hz, false_alarms_per_hour=10), Detector(rate_hz).grid
    for first in (grid, 2 * grid):
        shift_s = first / rate_hz
        late = detect(samples[first:], rate_hz, false_alarms_per_hour=10)
        expected = [e for e in whole if e.start_s >= shift_s + HISTORY_S]
        assert expected
        assert_same_boxes([e for e in late if e.start_s >= HISTORY_S], expected, shift_s, 1e-6)


@pytest.mark.parametrize(("seed", "rate_hz"), [(1, 1_000), (2, 2_000), (3, 11_025)])
def test_a_run_started_a_history_earlier_gives_the_same_events(seed, rate_hz):
    assert_late_runs_agree(busy(seed, HISTORY_S + 110, rate_hz), rate_hz)


@pytest.mark.parametrize("snaps_per_s", [3, 60])
def test_a_run_started_a_history_earlier_agrees_in_endless_shrimp(snaps_per_s):
    assert_late_runs_agree(shrimp(1, HISTORY_S + 110, 12_000, snaps_per_s), 12_000)


def test_a_run_started_a_history_earlier_agrees_in_real_transients(data):
    path = data / "background" / "GSC_2000-05-23_00-00-00.flac"
    assert_late_runs_agree(*soundfile.read(path, 800_000, dtype="float32"))


def test_a_run_started_a_history_earlier_agrees_in_endless_humpback_song(data):
    (path,) = (data / "sanctsound").glob("*MB01_05_humpback*")
    samples, rate_hz = soundfile.read(path, dtype="float32")
    assert_late_runs_agree(np.resize(samples, round((HISTORY_S + 110) * rate_hz)), rate_hz)


@pytest.mark.parametrize("scene", ["busy", "shrimp", "long", "silence"])
def test_no_final_event_starts_before_what_was_settled(scene):
    make = {"busy": busy, "shrimp": lambda *scene: shrimp(*scene, 30)}.get(scene, noise)
    samples = make(1, 100, RATE_HZ)
    if scene == "long":
        add(samples, RATE_HZ, 8, 20, 12, 14, 20)
        add(samples, RATE_HZ, 35, 60, 900, 900)
    if scene == "silence":
        samples[:] = 0
        for start_s in (7, 20, 41):
            add(samples, RATE_HZ, start_s, 2.9, 500, 600)
    detector, promised_s, count = Detector(RATE_HZ), -math.inf, 0
    for block in [*np.split(samples, 400), None]:
        promised_s = max(promised_s, detector.settled_s)
        events = detector.flush() if block is None else detector.feed(block)
        assert all(e.start_s >= promised_s for e in events), f"{promised_s}: {show(events)}"
        count += len(events)
    assert count
    assert promised_s > 100 - 60


@settings(unshrunk, max_examples=40)
@given(
    seeds,
    st.sampled_from([1_000, 3_000, 11_025]),
    st.floats(0.6, 9),
    st.floats(0, 0.45),
    st.floats(0.01, 0.6),
    st.sampled_from([0.01, 10, 10_000]),
)
def test_every_box_lies_in_the_file_and_the_band(seed, rate_hz, duration_s, low, width, per_hour):
    samples = busy(seed, duration_s, rate_hz)
    samples[[0, -1]] = 1_000 * NOISE_RMS
    low_hz, high_hz = low * rate_hz, (low + width) * rate_hz
    events = detect(samples, rate_hz, band_hz=(low_hz, high_hz), false_alarms_per_hour=per_hour)
    assert_well_formed(events, len(samples) / rate_hz, low_hz, min(high_hz, rate_hz / 2))


@pytest.mark.parametrize("snr_db", [20, 60])
def test_sounds_outside_the_band_are_left_out(snr_db):
    samples = noise(1, 20, RATE_HZ)
    add(samples, RATE_HZ, 3, 1, 100, 170, snr_db)
    add(samples, RATE_HZ, 8, 1, 460, 900, snr_db)
    box = add(samples, RATE_HZ, 14, 1, 250, 350, snr_db)
    assert_boxed(detect(samples, RATE_HZ, band_hz=(200, 400)), box)


@settings(unshrunk, max_examples=25)
@given(seeds, st.lists(st.sampled_from([0, 1, -1, 1e-40, 1e11, 3e38, np.nan, np.inf]), max_size=6))
def test_damaged_input_still_gives_well_formed_boxes(seed, values):
    rng, samples = np.random.default_rng(seed), busy(seed, 10, 2_000)
    for value in values:
        samples[rng.integers(len(samples)) :][: int(10 ** rng.uniform(0, 4))] = value
    assert_well_formed(detect(samples, 2_000), 10, 0, 1_000)


def assert_gap_is_harmless(value, start_s, count, colour, offset):
    samples = noise(3, 45, RATE_HZ, colour) + offset
    samples[start_s * RATE_HZ :][:count] = value
    box = add(samples, RATE_HZ, start_s + count / RATE_HZ + 2, 0.5, 1_800, 2_200, 15)
    detector = Detector(RATE_HZ, false_alarms_per_hour=0.01)
    assert_boxed(detector.feed(samples) + detector.flush(), box)
    assert detector.bad_samples == (0 if value == 0 else count)


BACKGROUNDS = pytest.mark.parametrize(
    ("colour", "offset"), [(WHITE, 0), (WHITE, 0.01), (RED, 0)], ids=["white", "dc", "red"]
)


@BACKGROUNDS
@pytest.mark.parametrize(
    ("value", "start_s", "count"),
    [(np.nan, 0, 1), (np.nan, 9, 1), (np.inf, 2, 10), (-np.inf, 9, 200), (np.nan, 9, 80_000)],
)
def test_bad_samples_are_counted_and_neither_heard_nor_learnt(
    value, start_s, count, colour, offset
):
    assert_gap_is_harmless(value, start_s, count, colour, offset)


@BACKGROUNDS
@pytest.mark.parametrize(("start_s", "duration_s"), [(9, 0.008), (9, 0.1), (2, 1), (0, 8), (9, 30)])
def test_a_run_of_zeros_is_neither_heard_nor_learnt(start_s, duration_s, colour, offset):
    assert_gap_is_harmless(0, start_s, round(duration_s * RATE_HZ), colour, offset)


@pytest.mark.parametrize("colour", [WHITE, PINK])
@pytest.mark.parametrize("kept_s", [0.5, 2, 10])
def test_noise_between_runs_of_zeros_gives_no_events(kept_s, colour):
    samples = noise(1, 40, RATE_HZ, colour)
    time_s = np.arange(len(samples)) / RATE_HZ
    samples[(time_s > 10) & (time_s % (kept_s + 0.5) > kept_s)] = 0
    events = detect(samples, RATE_HZ)
    assert not events, show(events)


@pytest.mark.parametrize("value", [0, 0.3, 1, np.nan])
def test_a_constant_gives_no_events(value):
    assert detect(np.full(12 * RATE_HZ, value, np.float32), RATE_HZ) == []


@pytest.mark.parametrize(
    ("start_s", "duration_s"), [(0.1, 0.5), (2, 0.01), (2, 0.5), (8, 0.5), (8, 2.9), (19.4, 0.5)]
)
def test_a_tone_in_digital_silence_is_found(start_s, duration_s):
    samples = np.zeros(20 * RATE_HZ, np.float32)
    mix_in(samples, RATE_HZ, start_s, 0.3 * sweep(duration_s, RATE_HZ, 1_100, 1_100))
    events = detect(samples, RATE_HZ)
    assert_boxed(events, Box(start_s, start_s + duration_s, 1_100, 1_100))
    assert events[0].peak_hz == pytest.approx(1_100, rel=0.05)


@pytest.mark.parametrize("pitch_hz", [30, 430])
def test_a_clipped_sound_is_one_flagged_event_and_the_next_is_heard(pitch_hz):
    samples = noise(1, 20, RATE_HZ)
    loud = add(samples, RATE_HZ, 7, 1, pitch_hz, pitch_hz, 70)
    faint = add(samples, RATE_HZ, 11, 1, pitch_hz, pitch_hz, 15)
    events = detect(np.clip(3 * samples / samples.max(), -1, 1), RATE_HZ)
    assert_boxed(events, loud, faint)
    assert [e.clipped for e in events] == [True, False]


@pytest.mark.parametrize(("peak", "clipped"), [(0.9, False), (32_767 / 32_768, True), (-1, True)])
@pytest.mark.parametrize("index", [0, 50_000, -1])
def test_one_sample_at_full_scale_sets_the_clipped_flag(index, peak, clipped):
    samples = 100 * noise(1, 10.001, RATE_HZ)
    samples[index] = peak
    events = detect(samples, RATE_HZ)
    assert [e.clipped for e in events] == [clipped], show(events)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        *[("rate_hz", hz, "sample rate") for hz in (0, -8_000, 999, 384_001, math.nan, math.inf)],
        *[
            ("band_hz", band, "band")
            for band in [(400, 50), (50, 50), (-1, 50), (4_000, 9_000), (0, 1), (math.nan, 50)]
        ],
        *[("false_alarms_per_hour", n, "false alarms") for n in (0, -1, math.nan, math.inf)],
    ],
)
def test_a_bad_setting_is_refused_in_one_line(name, value, cause):
    with pytest.raises(OtolithError, match=cause) as refusal:
        Detector(**{"rate_hz": RATE_HZ, name: value})
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("band_hz", [(0, math.inf), (995, 1_005), (0, 1_001), (999, 100_000)])
def test_an_odd_but_valid_band_still_hears(band_hz):
    samples = noise(1, 10, RATE_HZ)
    box = add(samples, RATE_HZ, 6, 2, 1_000, 1_000)
    assert_boxed(detect(samples, RATE_HZ, band_hz=band_hz), box)
