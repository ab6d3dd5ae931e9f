"""Test sounds, and Otolith run as its users run it."""

import json
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request

import numpy as np
from websockets.sync.client import connect

OTOLITH = [sys.executable, "-m", "otolith"]
RATE_HZ = 16_000
PING_STARTS_S = (1.0, 3.5, 6.0)
PATIENCE_S = 120


def pings(starts_s=PING_STARTS_S, *, rate_hz=RATE_HZ, duration_s=8.0, tone_hz=3000, seed=0):
    samples = np.random.default_rng(seed).normal(0, 0.01, round(duration_s * rate_hz))
    length = round(0.2 * rate_hz)
    ping = 0.05 * np.hanning(length) * np.sin(2 * np.pi * tone_hz / rate_hz * np.arange(length))
    for start_s in starts_s:
        samples[round(start_s * rate_hz) :][:length] += ping
    return samples.astype(np.float32)


def run(*arguments, command=OTOLITH, **options):
    return subprocess.run(
        [*command, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        **options,
    )


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


def final_versions(messages):
    latest = {m["id"]: m for m in messages if m["type"] in ("detection", "update")}
    return sorted(latest.values(), key=lambda row: (row["start_s"], row["channel"], row["low_hz"]))


def what_was_heard(detections):
    """Without the fields that say which interface they came through, and in one order."""
    where = {"type", "seq", "id", "stream", "file", "time", "time_source"}
    heard = [{key: row[key] for key in row.keys() - where} for row in detections]
    return sorted(heard, key=lambda row: (row["start_s"], row["channel"], row["low_hz"]))


def read_until(stream, **wanted):
    messages = [json.loads(stream.recv(PATIENCE_S))]
    while not wanted.items() <= messages[-1].items():
        messages.append(json.loads(stream.recv(PATIENCE_S)))
    return messages


class Station:
    """A real server process on a free loopback port."""

    def __init__(self, *arguments, command=OTOLITH, env=None):
        self.process = subprocess.Popen(
            [*command, *map(str, arguments), "--port", "0"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=env,
        )
        said = ""
        while not (found := re.search(r"ws://(127\.0\.0\.1:\d+)/", said)):
            line = self.process.stderr.readline()
            assert line, said
            said += line
        self.address = found[1]

    def subscribe(self, query="after=0", **options):
        url = f"ws://{self.address}/v1/stream?{query}"
        return connect(url, open_timeout=PATIENCE_S, max_queue=None, proxy=None, **options)

    def replayed(self, query="after=0"):
        with self.subscribe(query) as stream:
            return read_until(stream, type="end")

    def health(self, **headers):
        request = urllib.request.Request(f"http://{self.address}/healthz", headers=headers)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(request, timeout=PATIENCE_S) as response:
                return response.status
        except urllib.error.HTTPError as refusal:
            return refusal.code

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        _, errors = self.process.communicate(timeout=30)
        assert "Traceback" not in errors, errors
        return self.process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.communicate()
