import json
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile
from pydantic import SecretStr
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from otolith.server.access import Access
from otolith.server.routes.live import MOST_VIEWERS
from otolith.server.viewers import PictureViewer, SoundViewer
from otolith.station.clipping import Ring
from otolith.station.monitor import Monitor, Tap
from otolith_dsp.live.waterfall import COLUMN_S, ROWS, row_frequencies_hz
from otolith_dsp.sources.source import Take
from tests.service.support import PATIENCE_S, RATE_HZ, Serving, Station, pings


class Input:
    """Does what a listener does to its monitor."""

    def __init__(self, monitor, rate_hz=1000, channels=None, channel_count=1, **fields):
        self.take = Take(rate_hz, channel_count, (), **fields)
        self._monitor, self._ring = monitor, Ring(self.take, channels)
        monitor.begin(self.take, self._ring)

    def give(self, samples):
        block, start_s = samples.reshape(len(samples), -1).astype(np.float32), self._ring.end_s
        self._ring.add(block)
        self._monitor.feed(self.take, block, start_s)


@pytest.fixture
def clock(monkeypatch):
    """The taps' own seconds, which a test moves on."""

    class Clock:
        now_s = 0.0

        def monotonic(self):
            return self.now_s

    monkeypatch.setattr("otolith.station.monitor.time", clock := Clock())
    return clock


def runs_of(messages):
    runs = []
    for message in messages:
        if isinstance(message, bytes):
            runs[-1]["shades"] += message
        elif (fields := json.loads(message))["type"] == "run":
            runs.append(fields | {"shades": b""})
    return [r | {"shades": np.frombuffer(r["shades"], np.uint8).reshape(-1, ROWS)} for r in runs]


def test_a_tap_gets_the_recent_past_and_then_every_sample_once(clock):
    monitor, tap = Monitor(), Tap(3, most_speed=8, recall_s=2, saved_s=3)
    source = Input(monitor, channels=[2, 3], channel_count=3, start_s=100)
    blocks = np.split(np.arange(10_000)[:, None] * [0, -1, 1], 100)
    for block in blocks[:50]:
        source.give(block)
    with monitor.tapped(tap):
        for block in blocks[50:90]:
            clock.now_s += 0.1
            source.give(block)
    source.give(blocks[90])
    [piece] = tap.read()
    first = round((piece.start_s - 100) * 1000)
    assert 2000 < first <= 3100
    np.testing.assert_array_equal(piece.samples, np.arange(first, 9000))


def test_a_viewer_that_never_reads_holds_little_and_then_rejoins_the_present(clock):
    monitor, tap = Monitor(), Tap(1, most_speed=8, recall_s=0, saved_s=3)
    source = Input(monitor)
    with monitor.tapped(tap):
        for _ in range(600):
            clock.now_s += 1
            source.give(np.ones(1000))
        assert sum(len(piece.samples) for piece in tap.read()) < 30_000
        source.give(np.ones(1000))
    [piece] = tap.read()
    assert (piece.begins, piece.start_s) == (True, 600)


def test_a_replay_too_fast_to_draw_comes_as_excerpts_that_know_their_place(clock):
    monitor = Monitor()
    viewer, source, messages = PictureViewer(monitor, 1), Input(monitor, file="a.wav"), []
    with monitor.tapped(viewer.tap):
        for second in range(2000):
            clock.now_s += 0.01
            source.give(np.random.default_rng(second).normal(0, 0.1, 1000))
            messages += viewer.messages() if second % 20 == 0 else []
    first, *later = runs_of(messages)
    drawn_s = sum(len(run["shades"]) * COLUMN_S for run in (first, *later))
    assert 4 * 20 < drawn_s < 8 * 25
    assert not first["skipped"] and all(run["skipped"] for run in later)
    assert later[-1]["start_s"] > 1500


def test_a_gap_starts_a_new_run_and_bad_samples_spoil_nothing():
    monitor, noon = Monitor(), datetime(2020, 1, 1, 12, tzinfo=UTC)
    viewer = PictureViewer(monitor, 1)
    samples = np.random.default_rng(0).normal(0, 0.1, 2000)
    samples[[5, 900, 1500]] = np.nan, np.inf, -1
    with monitor.tapped(viewer.tap):
        for start_s in (0, 7):
            Input(monitor, start_s=start_s, start_time=noon).give(samples)
            monitor.end()
    messages = viewer.messages() + viewer.messages()
    runs = runs_of(messages)
    assert [(r["start_s"], len(r["shades"]), r["skipped"]) for r in runs] == [
        (0, 80, False),
        (7, 80, False),
    ]
    assert runs[1]["time"] == "2020-01-01T12:00:00.000Z"
    assert 10 < np.median(runs[1]["shades"]) < 40
    [level] = [json.loads(text) for text in messages if isinstance(text, str) and "level" in text]
    assert level["clipped"] and level["rms_dbfs"] == pytest.approx(-19.5, abs=1)


def test_an_input_that_comes_ten_seconds_at_a_time_is_played_whole(clock):
    monitor = Monitor()
    viewer, source, sent_bytes = SoundViewer(monitor, 1), Input(monitor, 8000), 0
    with monitor.tapped(viewer.tap):
        for burst in range(4):
            clock.now_s += 10
            for block in np.random.default_rng(burst).normal(0, 0.1, (100, 800)):
                source.give(block)
            sent_bytes += sum(map(len, viewer.messages()))
    assert sent_bytes / 2 / 48_000 == pytest.approx(40, abs=0.2)


def live(station, route):
    return connect(f"ws://{station.address}/v1/live/{route}", proxy=None, max_queue=None)


def refusal(station, route):
    with live(station, route) as socket, pytest.raises(ConnectionClosed) as closed:
        socket.recv(PATIENCE_S)
    return closed.value.rcvd.code, closed.value.rcvd.reason


def test_a_station_draws_and_plays_the_chosen_channel_within_its_limits(tmp_path):
    left, right = (pings(np.arange(0.5, 59), duration_s=60, tone_hz=hz) for hz in (3000, 500))
    soundfile.write(tmp_path / "pair.wav", np.column_stack([left, right]), RATE_HZ)
    with Station("serve", tmp_path / "pair.wav", "--speed", 1, "--no-classify") as station:
        with live(station, "picture?channel=2") as picture, live(station, "sound") as sound:
            heard, messages = b"", []
            while len(heard) < 2 * 2 * 48_000:
                heard += data if isinstance(data := sound.recv(PATIENCE_S), bytes) else b""
            while sum(len(each) for each in messages if isinstance(each, bytes)) < 60 * ROWS:
                messages.append(picture.recv(PATIENCE_S))
        samples = np.frombuffer(heard, "<i2")[-48_000:]
        assert abs(np.fft.rfft(samples)).argmax() == pytest.approx(3000, abs=10)
        [run] = runs_of(messages)
        assert (run["channel"], run["channels"], run["high_hz"]) == (2, [1, 2], 8000)
        column, row = np.unravel_index(run["shades"].argmax(), run["shades"].shape)
        assert row_frequencies_hz(RATE_HZ)[row] == pytest.approx(500, rel=0.03)
        assert (run["start_s"] + (column + 0.5) * COLUMN_S) % 1 == pytest.approx(0.6, abs=0.04)

        assert refusal(station, "picture?stream=pier") == (
            1008,
            "no such stream is running; there are replay",
        )
        assert refusal(station, "sound?chanel=1") == (1008, "chanel: unknown name")
        assert refusal(station, "sound?channel=0")[0] == refusal(station, "alarms?x=1")[0] == 1008
        with ExitStack() as others:
            for _ in range(MOST_VIEWERS):
                others.enter_context(live(station, "sound"))
            assert refusal(station, "picture")[0] == 1013
        time.sleep(0.1)
        with live(station, "picture") as picture:
            assert json.loads(picture.recv(PATIENCE_S))["type"] in ("run", "idle")
            assert station.stop() == 0


@pytest.mark.parametrize("route", ["picture", "sound", "alarms"])
def test_the_live_routes_need_the_token(tmp_path, route):
    with Serving(tmp_path, Access(token=SecretStr("a-long-enough-token"))) as station:
        with pytest.raises(InvalidStatus, match="401"), live(station, route):
            pass
        with live(station, f"{route}?token=a-long-enough-token") as socket:
            assert socket.response.status_code == 101
