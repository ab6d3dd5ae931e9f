import signal
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import soundfile

from tests.service.support import (
    Station,
    final_versions,
    pings,
    read_until,
    rows,
    run,
    what_was_heard,
)

TAPPED = [sys.executable, str(Path(__file__).with_name("tapped.py"))]


def test_a_sound_card_gives_what_detect_gives_for_the_captured_samples(virtual_card, tmp_path, cli):
    rate_hz = virtual_card.rate_hz
    left = pings([2.0, 5.5], rate_hz=rate_hz, duration_s=6.5)
    right = pings([4.0], rate_hz=rate_hz, duration_s=6.5, tone_hz=9000, seed=1)
    played = np.column_stack([left, right])
    soundfile.write(tmp_path / "played.wav", played, rate_hz, "FLOAT")
    environment = virtual_card.environment | {"TAP": str(tmp_path / "tap")}
    arguments = ["serve", "--device", "HYD", "--rate", rate_hz, "--channels", "1,2"]
    began = datetime.now(UTC)
    with Station(*arguments, command=TAPPED, env=environment) as station:
        with station.subscribe() as stream:
            read_until(stream, state="listening")
            virtual_card.play(tmp_path / "played.wav")
            time.sleep(0.5)
            assert station.health() == 200
            virtual_card.close()
            messages = read_until(stream, state="dead")
        assert station.health() == 503
        assert station.stop() == 0

    captured = np.fromfile(tmp_path / "tap", np.float32).reshape(-1, 2)
    lead = captured.any(axis=1).argmax()
    np.testing.assert_array_equal(captured[lead : lead + len(played)], played)
    soundfile.write(tmp_path / "captured.wav", captured, rate_hz, "FLOAT")
    live = final_versions(messages)
    assert what_was_heard(live) == what_was_heard(rows(cli("detect", tmp_path / "captured.wav")[1]))
    heard = {(row["channel"], round(2 * (row["start_s"] - lead / rate_hz)) / 2) for row in live}
    assert heard >= {(1, 2.0), (1, 5.5), (2, 4.0)}
    assert all(began < datetime.fromisoformat(row["time"]) < datetime.now(UTC) for row in live)


def test_a_frozen_card_is_reported_and_so_is_the_gap_when_it_thaws(virtual_card):
    arguments = ["serve", "--device", "hydro", "--no-classify"]
    with Station(*arguments, env=virtual_card.environment) as station:
        with station.subscribe() as stream:
            read_until(stream, state="listening")
            virtual_card.server.send_signal(signal.SIGSTOP)
            read_until(stream, state="dead")
            virtual_card.server.send_signal(signal.SIGCONT)
            gap, _ = read_until(stream, state="listening")
        assert gap["reason"] == "dead_input"
        assert gap["end_s"] - gap["start_s"] > 1.5
        assert station.stop(signal.SIGINT) == 0


def test_a_wrong_device_gets_one_line_that_lists_the_right_ones(virtual_card):
    listed = rows(run("devices", env=virtual_card.environment).stdout)
    assert "hydro" in [device["name"] for device in listed]
    wrong = run("serve", "--device", "zoom", env=virtual_card.environment)
    (line,) = wrong.stderr.splitlines()
    assert wrong.returncode == 1 and "'zoom'" in line and "hydro" in line


def test_only_live_capture_needs_portaudio_and_it_says_what_to_install(recording):
    hidden = (
        "import ctypes.util as u, otolith.cli; find = u.find_library;"
        "u.find_library = lambda name: None if 'portaudio' in name else find(name);"
        "otolith.cli.main()"
    )
    command = [sys.executable, "-c", hidden]
    assert rows(run("detect", recording, command=command).stdout)
    live = run("serve", "--device", "0", command=command)
    (line,) = live.stderr.splitlines()
    assert live.returncode == 1 and "libportaudio2" in line
