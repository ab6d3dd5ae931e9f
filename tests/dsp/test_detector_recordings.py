"""Real calls. Their boxes are model-labelled from spectrograms, and so are held to loosely."""

import pytest
import soundfile

from tests.dsp.sounds import Box, detect, show, touching

# The body of each call, without its reverberation.
CALLS = {
    "CI02_01_Humpback": [Box(0.1, 2.3, 300, 570), Box(5.3, 6.5, 280, 560)],
    "MB01_05_humpback": [
        Box(0.6, 3.8, 300, 1_400),
        Box(4.5, 8.2, 300, 1_400),
        Box(12.4, 14.5, 100, 1_400),
        Box(14.9, 15.25, 150, 1_400),
        Box(15.65, 16.0, 150, 1_400),
        Box(16.4, 16.75, 150, 1_400),
    ],
    "SB03_04_humpback": [Box(1.9, 3.5, 200, 630)],
    "CI05_04_finwhale": [Box(10.2, 11.4, 17, 32), Box(32.6, 34, 14, 24), Box(52.4, 53.7, 17, 32)],
    "OC02_02_finwhale": [Box(1.5, 2, 24, 40), Box(13.3, 13.9, 22, 50), Box(25.9, 26.5, 22, 50)],
    "FK03_01_dolphins": [Box(0.75, 1.4, 3_500, 6_500), Box(3.3, 4.1, 3_000, 7_000)],
    "OC02_03_sonar": [Box(0.38, 0.55, 2_000, 6_500), Box(6.9, 7.07, 2_000, 6_500)],
    "CI05_01_LFAsonar": [
        Box(1.1, 4.4, 900, 1_000),
        Box(4.5, 7.8, 900, 1_000),
        Box(8.3, 11.6, 900, 1_000),
    ],
}
# Where calls overlap too much to be told apart.
CHORUSES = {
    "CI01_03_dolphins": [Box(0.15, 2.1, 4_000, 18_000), Box(2.4, 4.6, 4_000, 18_000)],
    "SB03_09_dolphins": [Box(0.1, 4.9, 7_000, 16_000)],
    "HI04_02_sonar": [Box(0.5, 6, 2_500, 4_300)],
}
READING_ERROR_S = 0.2
REVERBERATION_S = 3.0


def events_in(folder, name):
    (path,) = folder.glob(f"*{name}*")
    samples, rate_hz = soundfile.read(path, dtype="float32", always_2d=True)
    return detect(samples[:, 0], rate_hz, false_alarms_per_hour=10)


def is_boxed(call, event):
    duration_s, width_hz = call.end_s - call.start_s, call.high_hz - call.low_hz
    slack_s = READING_ERROR_S + 0.15 * duration_s + 5 / call.high_hz
    return (
        abs(event.start_s - call.start_s) <= slack_s
        and -slack_s <= event.end_s - call.end_s <= REVERBERATION_S
        and min(event.high_hz, call.high_hz) - max(event.low_hz, call.low_hz) >= width_hz / 2
    )


@pytest.mark.parametrize("start_s", [0.556, 8.661])
def test_each_seal_bomb_is_one_event_from_its_onset(data, start_s):
    events = events_in(data / "recorders" / "harp", "SealBomb")
    own = [e for e in events if abs(e.start_s - start_s) < 0.05]
    assert len(own) == 1, show(events)
    assert own[0].end_s - own[0].start_s < REVERBERATION_S, show(own)
    assert own[0].snr_db > 10, show(own)


@pytest.mark.parametrize("name", CALLS)
def test_each_call_has_a_box_of_its_own(data, name):
    events, taken = events_in(data / "sanctsound", name), set()
    for call in CALLS[name]:
        own = {e.number for e in events if is_boxed(call, e)} - taken
        assert own, f"{call}: {show(touching(events, call))}"
        taken |= own


@pytest.mark.parametrize("name", CHORUSES)
def test_overlapping_calls_lie_in_boxes(data, name):
    events = events_in(data / "sanctsound", name)
    for chorus in CHORUSES[name]:
        calls = [e for e in touching(events, chorus) if not e.click_count]
        covered_s, reached_s = 0, chorus.start_s
        for event in calls:
            end_s = max(reached_s, min(event.end_s, chorus.end_s))
            covered_s += max(0, end_s - max(reached_s, event.start_s))
            reached_s = end_s
        assert covered_s >= 0.7 * (chorus.end_s - chorus.start_s), f"{chorus}: {show(events)}"


@pytest.mark.parametrize(
    ("name", "quiet"),
    [
        ("CI02_01_Humpback", Box(3.5, 5, 100, 1_000)),
        ("CI05_04_finwhale", Box(26, 31, 10, 60)),
        ("OC02_02_finwhale", Box(5, 12, 15, 50)),
        ("OC02_03_sonar", Box(5.5, 6.7, 1_500, 10_000)),
    ],
)
def test_the_quiet_between_calls_is_in_no_box(data, name, quiet):
    events = touching(events_in(data / "sanctsound", name), quiet)
    assert not events, show(events)
