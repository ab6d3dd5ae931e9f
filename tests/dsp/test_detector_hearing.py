import numpy as np
import pytest

from otolith_dsp.simulation import KINDS
from tests.dsp.sounds import (
    NOISE_RMS,
    PINK,
    RED,
    THIRD_OCTAVE,
    WHITE,
    Box,
    add,
    add_click,
    assert_boxed,
    box_of,
    detect,
    filtered,
    hiss,
    is_tight,
    lines,
    mix_in,
    noise,
    show,
    shrimp,
    sweep,
    touching,
)

RATE_HZ = 4_000
WIDE_RATE_HZ = 32_000


@pytest.mark.parametrize("colour", [WHITE, RED])
@pytest.mark.parametrize("trouble", ["ship lines", "mains hum", "rise"])
def test_lines_hum_and_a_20_db_rise_keep_false_alarms_within_threefold(trouble, colour):
    rate_hz, duration_s, per_hour = 2_000, 240, 60
    samples = noise(1, duration_s, rate_hz, colour)
    if trouble == "ship lines":
        samples += lines(duration_s, rate_hz, [23.4, 46.8, 70.2, 187, 191, 433.3, 810], 45)
    elif trouble == "mains hum":
        samples += lines(duration_s, rate_hz, range(50, 600, 50), 60)
    else:
        time_s = np.arange(len(samples)) / rate_hz
        samples *= 10 ** (np.interp(time_s, [20, 80, 100, 160, 170, 230], [0, 1, 1, 0, 0, 1]))
    events = detect(samples, rate_hz, false_alarms_per_hour=per_hour)
    assert len(events) <= 3 * per_hour * duration_s / 3600, show(events)


@pytest.mark.parametrize("rate_hz", [2_000, 16_000])
def test_a_20_db_rise_over_a_minute_is_no_event_and_hides_none(rate_hz):
    samples = noise(1, 90, rate_hz)
    box = add(samples, rate_hz, 50, 0.5, 300, 500, 15)
    samples *= 10 ** np.interp(np.arange(len(samples)) / rate_hz, [15, 75], [0, 1])
    assert_boxed(detect(samples, rate_hz), box)


def test_a_call_that_crosses_ship_lines_is_one_event():
    samples = noise(1, 20, RATE_HZ) + lines(20, RATE_HZ, [120, 180, 240], 30)
    box = add(samples, RATE_HZ, 10, 1.5, 90, 280, 20)
    assert_boxed(detect(samples, RATE_HZ), box)


@pytest.mark.parametrize("colour", [WHITE, PINK, RED])
@pytest.mark.parametrize("step_db", [6, 12, 20, 30, -6, -15, -30])
def test_a_step_in_the_noise_is_at_most_one_event_and_hearing_is_back_in_10_s(step_db, colour):
    step_s = 20 + abs(step_db) / 7
    samples = noise(abs(step_db), 70, RATE_HZ, colour)
    box = add(samples, RATE_HZ, step_s + 10, 0.5, 900, 1_200, 12)
    samples[round(step_s * RATE_HZ) :] *= 10 ** (step_db / 20)
    events = detect(samples, RATE_HZ)
    others = [e for e in events if not is_tight(e, box)]
    assert len(others) == len(events) - 1, f"the call is not boxed: {show(events)}"
    assert len(others) <= 1, show(others)
    assert all(e.end_s <= step_s + 30 for e in others), show(others)


@pytest.mark.parametrize("band_hz", [(20, 200), (500, 4_000), (2_000, 8_000)])
def test_a_step_in_one_band_is_at_most_one_event(band_hz):
    samples, rate_hz = noise(1, 70, 16_000), 16_000
    louder = filtered(
        noise(2, 50, rate_hz), rate_hz, lambda hz: 10 * (band_hz[0] < hz) * (hz < band_hz[1])
    )
    mix_in(samples, rate_hz, 20, louder)
    events = detect(samples, rate_hz)
    assert len(events) <= 1 and all(e.end_s <= 50 for e in events), show(events)


@pytest.mark.parametrize(("moan_db", "whistle_db"), [(20, 20), (50, 15), (15, 50)])
@pytest.mark.parametrize(
    ("start_s", "duration_s"), [(6.5, 0.8), (6, 2), (7.5, 1.5)], ids=["within", "equal", "across"]
)
@pytest.mark.parametrize("whistle_hz", [(1_700, 2_300), (6_000, 9_000)], ids=["low", "high"])
def test_a_whistle_over_a_moan_gives_two_events_in_their_own_bands(
    whistle_hz, start_s, duration_s, moan_db, whistle_db
):
    samples = noise(1, 10, WIDE_RATE_HZ)
    moan = add(samples, WIDE_RATE_HZ, 6, 2, 260, 200, moan_db)
    whistle = add(samples, WIDE_RATE_HZ, start_s, duration_s, *whistle_hz, whistle_db)
    events = detect(samples, WIDE_RATE_HZ)
    assert_boxed(events, moan, whistle)
    for box in (moan, whistle):
        (event,) = touching(events, box)
        assert (event.low_hz, event.high_hz) == pytest.approx(box[2:], rel=0.15)
        assert (event.sound.low_hz, event.sound.high_hz) == (event.low_hz, event.high_hz)


@pytest.mark.parametrize("call_s", [0.5, 3, 6, 8])
@pytest.mark.parametrize("pitch_hz", [45, 200, 900])
def test_a_loud_call_leaves_no_ghost_at_either_end_of_the_file(pitch_hz, call_s):
    samples = noise(1, 10, RATE_HZ)
    box = add(samples, RATE_HZ, call_s, 1.5, pitch_hz, 1.2 * pitch_hz, 50)
    assert_boxed(detect(samples, RATE_HZ), box)


@pytest.mark.parametrize("snr_db", [25, 50])
@pytest.mark.parametrize("harmonics", [(1, 2), (1, 2, 3, 4, 5, 6), (1, 3, 5), (2, 3, 4)], ids=str)
@pytest.mark.parametrize("pitch_hz", [(45, 40), (200, 200), (400, 600)], ids=str)
def test_a_call_and_its_harmonics_are_one_event(pitch_hz, harmonics, snr_db):
    samples, rate_hz = noise(1, 10, 8_000), 8_000
    for number in harmonics:
        add(samples, rate_hz, 6, 1.5, *np.multiply(pitch_hz, number), snr_db - 2 * number)
    events = detect(samples, rate_hz)
    assert_boxed(events, Box(6, 7.5, min(pitch_hz) * harmonics[0], max(pitch_hz) * harmonics[0]))


@pytest.mark.parametrize("snaps_per_s", [5, 30, 200, 1_000])
def test_shrimp_give_at_most_about_one_event_a_second(snaps_per_s):
    events = detect(
        shrimp(1, 40, WIDE_RATE_HZ, snaps_per_s), WIDE_RATE_HZ, false_alarms_per_hour=10
    )
    assert len(events) <= 1.2 * 40, show(events)


@pytest.mark.parametrize("snaps_per_s", [30, 200, 1_000])
@pytest.mark.parametrize(
    "sound",
    [(0.4, 150, 600, 20, hiss), (0.6, 220, 200, 20, sweep), (0.8, 6_000, 10_000, 15, sweep)],
    ids=["grunt", "boop", "whistle"],
)
def test_dense_shrimp_hide_neither_a_fish_nor_a_whistle(sound, snaps_per_s):
    samples = shrimp(2, 20, WIDE_RATE_HZ, snaps_per_s)
    boxes = [add(samples, WIDE_RATE_HZ, start_s, *sound) for start_s in (3, 9.3, 15.7)]
    events = detect(samples, WIDE_RATE_HZ, false_alarms_per_hour=10)
    for box in boxes:
        own = [
            e
            for e in touching(events, box)
            if box_of(e)[:2] == pytest.approx(box[:2], abs=0.2)
            and box.low_hz / 1.1 < e.peak_hz < 1.1 * box.high_hz
        ]
        assert len(own) == 1, f"{box}: {show(touching(events, box))}"


@pytest.mark.parametrize("echoes", [False, True], ids=["dry", "echoes"])
@pytest.mark.parametrize("peak_db", [30, 60])
@pytest.mark.parametrize(
    ("interval_s", "count"), [(0.002, 100), (0.01, 40), (0.05, 30), (0.2, 12), (0.5, 10), (1, 8)]
)
def test_a_click_train_is_one_event_with_its_count_and_interval(interval_s, count, peak_db, echoes):
    rate_hz, rng = 48_000, np.random.default_rng(count)
    samples = noise(1, 4 + count * interval_s, rate_hz)
    paths = [(0, 0), (min(0.4 * interval_s, 0.004), -9), (min(0.7 * interval_s, 0.021), -14)]
    for start_s in 2 + interval_s * np.arange(count):
        level_db = peak_db + rng.uniform(-1.5, 1.5)
        for delay_s, loss_db in paths if echoes else paths[:1]:
            add_click(samples, rate_hz, start_s + delay_s, level_db + loss_db, 0.0002)
    events = detect(samples, rate_hz)
    assert_boxed(events, Box(2, 2 + interval_s * (count - 1), 12_000, 12_000))
    assert events[0].click_count == pytest.approx(count, rel=0.05), show(events)
    assert events[0].click_interval_s == pytest.approx(interval_s, rel=0.05)


def test_a_whistle_during_a_click_train_is_an_event_of_its_own():
    samples = noise(1, 10, WIDE_RATE_HZ)
    for start_s in np.linspace(5, 8, 31):
        add_click(samples, WIDE_RATE_HZ, start_s)
    whistle = add(samples, WIDE_RATE_HZ, 6, 1, 6_000, 9_000, 20)
    events = detect(samples, WIDE_RATE_HZ)
    assert_boxed(events, Box(5, 8, 8_000, 8_000), whistle)
    assert [e.click_count for e in events] == [31, None]


def assert_separate(events, starts_s):
    """One event for each blow, which reaches neither the blow before nor far into the next."""
    assert [e.start_s for e in events] == pytest.approx(starts_s, abs=0.3), show(events)
    assert all(e.end_s < s + 0.05 for e, s in zip(events, starts_s[1:], strict=False)), show(events)


def add_blow(samples, rate_hz, start_s, decay_s, corner_hz, peak_db):
    white = noise(round(10 * start_s), 2, rate_hz)
    blow = filtered(white, rate_hz, lambda hz: 1 / (1 + (hz / corner_hz) ** 2))
    blow *= np.exp(-np.arange(len(blow)) / (decay_s * rate_hz))
    mix_in(samples, rate_hz, start_s, blow * NOISE_RMS * 10 ** (peak_db / 20) / np.abs(blow).max())


@pytest.mark.parametrize("peak_db", [30, 60])
@pytest.mark.parametrize(("decay_s", "corner_hz"), [(0.01, 1_000), (0.05, 400), (0.15, 100)])
def test_the_box_of_a_blow_starts_at_the_blow(decay_s, corner_hz, peak_db):
    samples = noise(1, 20, RATE_HZ)
    add_blow(samples, RATE_HZ, 8.3, decay_s, corner_hz, peak_db)
    events = detect(samples, RATE_HZ)
    assert len(events) == 1, show(events)
    assert_boxed(events, box_of(events[0])._replace(start_s=8.3))


@pytest.mark.parametrize("peak_db", [30, 60])
@pytest.mark.parametrize(
    ("interval_s", "decay_s", "corner_hz"),
    [(0.8, 0.02, 600), (1.2, 0.01, 2_000), (1.5, 0.05, 1_000), (8, 0.15, 100)],
    ids=["fast piling", "near piling", "piling", "airgun"],
)
def test_strikes_and_shots_stay_separate(interval_s, decay_s, corner_hz, peak_db):
    rate_hz, starts_s = 16_000, 3 + interval_s * np.arange(6)
    samples = noise(1, starts_s[-1] + 3, rate_hz)
    for start_s in starts_s:
        add_blow(samples, rate_hz, start_s, decay_s, corner_hz, peak_db)
    assert_separate(detect(samples, rate_hz), starts_s)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("kind", "interval_s"), [("pile_strike", 9), ("airgun", 10)])
def test_simulated_strikes_and_shots_stay_separate(kind, interval_s, seed):
    rate_hz = 8_000
    sound = KINDS[kind].make(np.random.default_rng(seed), rate_hz)
    # A blow is where the sound first nears its peak after more than half a second without.
    loud_s = np.flatnonzero(np.abs(sound) > 0.6) / rate_hz
    blows_s = loud_s[np.diff(loud_s, prepend=-1) > 0.6]
    samples, starts_s = noise(seed, 36, rate_hz), 4 + interval_s * np.arange(3)
    for start_s in starts_s:
        mix_in(samples, rate_hz, start_s, 100 * NOISE_RMS * sound)
    assert_separate(detect(samples, rate_hz), np.add.outer(starts_s, blows_s).ravel())


@pytest.mark.parametrize("snr_db", [20, 50])
@pytest.mark.parametrize("interval_s", [0.3, 0.5, 1])
@pytest.mark.parametrize(
    "ping", [(0.02, 10_000, 10_000), (0.1, 3_500, 3_500), (0.1, 2_000, 4_000)], ids=str
)
def test_repeated_pings_stay_separate(ping, interval_s, snr_db):
    samples = noise(1, 4 + 8 * interval_s, WIDE_RATE_HZ)
    boxes = [add(samples, WIDE_RATE_HZ, 2 + n * interval_s, *ping, snr_db) for n in range(8)]
    assert_boxed(detect(samples, WIDE_RATE_HZ), *boxes)


@pytest.mark.parametrize("interval_s", [0.3, 0.5, 1])
def test_a_pinger_is_still_heard_after_half_a_minute(interval_s):
    samples = noise(1, 40, RATE_HZ)
    boxes = [add(samples, RATE_HZ, s, 0.05, 1_500, 1_500) for s in np.arange(8, 38, interval_s)]
    events = detect(samples, RATE_HZ)
    missed_s = [round(float(box.start_s), 1) for box in boxes if not touching(events, box)]
    assert not missed_s, f"missed {len(missed_s)} of {len(boxes)}: {missed_s}"


@pytest.mark.parametrize("rate_hz", [48_000, 384_000])
def test_a_click_of_a_tenth_of_a_millisecond_is_found(rate_hz):
    samples = noise(1, 3, rate_hz)
    box = add_click(samples, rate_hz, 1.7, 25, 0.0001)
    assert_boxed(detect(samples, rate_hz), box)


@pytest.mark.parametrize("snr_db", [15, 45])
@pytest.mark.parametrize("kind", ["tonal", "swept", "noisy"])
@pytest.mark.parametrize("duration_s", [0.001, 0.01, 0.1, 1, 3, 8, 20])
def test_sounds_of_every_length_are_boxed(duration_s, kind, snr_db):
    rate_hz = 192_000 if duration_s < 0.1 else RATE_HZ
    start_s = 1 if duration_s < 0.1 else 17
    samples = noise(1, 2 * start_s + duration_s, rate_hz)
    low_hz = 0.2 * rate_hz
    high_hz = low_hz if kind == "tonal" else 1.6 * low_hz
    shape = hiss if kind == "noisy" else sweep
    box = add(samples, rate_hz, start_s, duration_s, low_hz, high_hz, snr_db, shape)
    assert_boxed(detect(samples, rate_hz), box)


@pytest.mark.parametrize("rate_hz", [1_000, 44_100])
@pytest.mark.parametrize("position", np.linspace(0, 1, 12).round(2))
def test_tones_from_10_hz_to_near_nyquist_are_boxed(position, rate_hz):
    pitch_hz = 10 * (0.048 * rate_hz) ** position
    samples = noise(1, 12, rate_hz)
    box = add(samples, rate_hz, 6, max(0.3, 30 / pitch_hz), pitch_hz, pitch_hz, 25)
    events = detect(samples, rate_hz)
    assert_boxed(events, box)
    assert events[0].peak_hz == pytest.approx(pitch_hz, rel=0.05)


@pytest.mark.parametrize("snr_db", [15, 45])
@pytest.mark.parametrize("sound", [(25, 25, sweep), (700, 700, sweep), (400, 900, hiss)])
def test_a_sound_that_never_stops_gives_bounded_events_and_becomes_background(sound, snr_db):
    from_hz, to_hz, shape = sound
    samples = noise(1, 150, RATE_HZ)
    endless = np.zeros(160 * RATE_HZ)
    add(endless, RATE_HZ, 0, 160, from_hz, to_hz, snr_db, shape)
    mix_in(samples, RATE_HZ, 15, endless[10 * RATE_HZ :])
    call = add(samples, RATE_HZ, 120, 0.5, 1_200, 1_500, 15)
    events = detect(samples, RATE_HZ)
    early = [e for e in events if e.end_s < 75]
    assert 1 <= len(early) <= 3 and all(e.end_s - e.start_s < 45 for e in early), show(events)
    assert_boxed([e for e in events if e.end_s >= 75], call)


@pytest.mark.parametrize("snr_db", [15, 30, 50, 80])
@pytest.mark.parametrize("kind", ["tonal", "swept", "noisy"])
def test_19_in_20_clear_sounds_get_one_tight_box(kind, snr_db):
    rate_hz, count, spacing_s = 8_000, 60, 5
    rng = np.random.default_rng([snr_db, *kind.encode()])
    samples, boxes = noise(snr_db, (count + 1) * spacing_s, rate_hz), []
    for slot in range(1, count + 1):
        low_hz = np.exp(rng.uniform(np.log(40), np.log(1_900)))
        band_hz = [low_hz, low_hz * (1 if kind == "tonal" else rng.uniform(1.3, 2))]
        # With fewer than ten independent values in its band, a sound has no clear edges.
        shortest_s = 10 / max(band_hz[1] - low_hz, THIRD_OCTAVE * low_hz)
        duration_s = np.exp(rng.uniform(np.log(shortest_s), np.log(2)))
        if kind == "swept":
            rng.shuffle(band_hz)
        start_s, shape = slot * spacing_s + rng.uniform(0, 1), hiss if kind == "noisy" else sweep
        boxes.append(add(samples, rate_hz, start_s, duration_s, *band_hz, snr_db, shape))
    events, faults = detect(samples, rate_hz), []
    for slot, box in enumerate(boxes, 1):
        own = [e for e in events if (e.start_s + 1) // spacing_s == slot]
        if len(own) != 1 or not is_tight(own[0], box):
            faults.append(f"{np.round(box, 3).tolist()} gave {show(own)}")
    assert len(faults) <= count / 20, "\n".join([f"{len(faults)} of {count}", *faults])
