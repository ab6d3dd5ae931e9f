import json
import socket
import sys
import threading
from itertools import pairwise
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from otolith.server.running import StationServer, claim_port
from otolith.server.subscription import Subscription
from otolith.station.history import Claim, History
from tests.service.support import (
    Station,
    final_versions,
    read_until,
    rows,
    run,
    what_was_heard,
)

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "subscribe.py"


@pytest.fixture(scope="module")
def station(recording, tmp_path_factory):
    broken = tmp_path_factory.mktemp("broken") / "broken.wav"
    broken.write_text("not sound")
    with Station("serve", broken, recording, "--speed", 20) as running:
        running.replayed()
        yield running
        assert running.stop() == 1


def test_a_real_recording_comes_out_labelled_and_as_detect_gives_it(data, cli):
    path = data / "sanctsound" / "SanctSound_CI02_05_humpbackwhale_20201014T134715Z.flac"
    with Station("serve", path, "--speed", 0) as station:
        streamed = final_versions(station.replayed())
        assert station.stop() == 0
    assert streamed and all(row["label"] and row["file"] == str(path) for row in streamed)
    assert what_was_heard(streamed) == what_was_heard(rows(cli("detect", path)[1]))


def test_a_replay_reports_a_bad_file_goes_on_and_is_served_after_its_end(station, recording, cli):
    gap, *_, end = messages = station.replayed()
    assert gap["type"] == "gap" and gap["file"].endswith("broken.wav")
    assert end["failed_inputs"] == 1 and station.health() == 200
    detected = rows(cli("detect", recording)[1])
    assert what_was_heard(final_versions(messages)) == what_was_heard(detected)
    assert all(a["seq"] < b["seq"] for a, b in pairwise(messages))
    assert all(a < b for a, b in pairwise(m["id"] for m in messages if m["type"] == "detection"))


def test_after_resumes_with_nothing_lost_or_doubled(station):
    messages = station.replayed()
    assert station.replayed(f"after={messages[2]['seq']}") == messages[3:]
    gap, *rest = station.replayed("after=7")
    assert gap["reason"] == "history" and rest == messages
    with station.subscribe("") as from_now, pytest.raises(TimeoutError):
        from_now.recv(0.1)


def test_filters_choose_detections_and_let_other_messages_through(station):
    messages = station.replayed()
    assert station.replayed("after=0&label=&stream=&min_confidence=") == messages
    labels = {m["label"] for m in messages if "label" in m}
    assert station.replayed(f"after=0&stream=replay&label={','.join(labels)}") == messages
    others = station.replayed("after=0&label=weather")
    assert "weather" not in labels and others == [m for m in messages if "label" not in m]


@pytest.mark.parametrize("query", ["label=fsh", "after=x", "min_confidence=80", "lable=fish"])
def test_a_mistyped_filter_is_refused_by_name(station, query):
    with station.subscribe(query) as stream, pytest.raises(ConnectionClosedError) as closed:
        stream.recv(10)
    assert closed.value.rcvd.code == 1008 and query.split("=")[0] in closed.value.rcvd.reason


def test_other_sites_are_refused(station):
    assert station.health(Origin=f"http://{station.address}") == 200
    assert station.health(Host="localhost") == 200
    assert station.health(Host="other.example") == 403
    assert station.health(Origin="http://other.example") == 403
    with pytest.raises(InvalidStatus, match="403"):
        station.subscribe(origin="http://other.example")
    host, port = station.address.split(":")
    with socket.create_connection((host, port)) as own, pytest.raises(InvalidStatus, match="403"):
        connect("ws://other.example/v1/stream", sock=own)  # the name is only a header


def test_the_example_subscriber_prints_every_detection(station):
    printed = run(EXAMPLE, f"ws://{station.address}", command=[sys.executable], check=True).stdout
    assert printed.count("detection") == len(final_versions(station.replayed())) >= 3


def test_the_demo_prints_labelled_detections_and_says_how_to_subscribe():
    demo = run("demo", "--speed", 0, "--duration", 40, "--port", 0, check=True)
    assert "ws://127.0.0.1:" in demo.stderr
    found = final_versions(rows(demo.stdout))
    assert found and all(row["label"] and row["time"].endswith("Z") for row in found)


def test_a_replay_with_nothing_readable_ends_by_itself(tmp_path):
    (tmp_path / "a.wav").write_text("not sound")
    ended = run("serve", tmp_path, "--port", 0, "--no-classify")
    assert ended.returncode == 1 and "a.wav: not readable" in ended.stderr


def test_whoever_heard_of_a_detection_hears_its_correction():
    history = History()
    claims = frozenset({Claim("fish", 0.9), Claim("sonar", 0.6)})
    history.add("update", {"stream": "a"}, claims)
    (update,) = history.after(0)
    assert Subscription(label={"fish"}, min_confidence=0.8).wants(update)
    assert not Subscription(label={"sonar"}, min_confidence=0.8).wants(update)
    assert not Subscription(stream={"b"}).wants(update)


def test_numbers_rise_across_restarts():
    earlier = History()
    earlier.add("end", {"stream": "a"})
    later = History()
    later.add("end", {"stream": "a"})
    assert later.last_seq > earlier.last_seq and later.new_id() > earlier.new_id()


def test_a_subscriber_who_stops_reading_holds_up_nobody_and_is_told_what_it_missed():
    history = History(first_number=1, kept=10)
    server = StationServer(history, [], [], "127.0.0.1")
    listening = claim_port("127.0.0.1", 0)
    url = f"ws://127.0.0.1:{listening.getsockname()[1]}/v1/stream?after=0"
    thread = threading.Thread(target=server.run, args=[[listening]], daemon=True)
    thread.start()
    with connect(url, max_queue=1, proxy=None) as slow, connect(url, proxy=None) as quick:
        for seq in range(1, 201):  # 40 MB, more than the sockets can hold
            history.add("status", {"stream": "a", "message": "x" * 200_000})
            assert json.loads(quick.recv(10))["seq"] == seq
        messages = read_until(slow, seq=200)
    server.should_exit = True
    thread.join()
    missed = sum(int(m["message"].split()[0]) for m in messages if m["type"] == "gap")
    assert missed == 200 - sum(m["type"] == "status" for m in messages) > 0
