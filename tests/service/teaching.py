"""A sea with a sound that no model knows, and a station that hears it piece by piece."""

import subprocess
import time

import numpy as np

from otolith_dsp.simulation import KINDS
from tests.service.support import PATIENCE_S, Station

RATE_HZ = 2000
SPACING_S = 6
WARBLE_HZ = 650


def warbles(count, seed, others=()):
    """A warble every 6 s from 3 s on, and then one of each of the `others` kinds."""
    rng = np.random.default_rng(seed)
    samples = rng.normal(0, 0.003, (count + len(others) + 2) * SPACING_S * RATE_HZ)
    for at, kind in enumerate([None] * count + list(others)):
        if kind:
            sound = KINDS[kind].make(rng, RATE_HZ)[: 3 * RATE_HZ]
        else:
            times_s = np.arange(round(rng.uniform(0.7, 0.9) * RATE_HZ)) / RATE_HZ
            hertz = WARBLE_HZ * rng.uniform(0.97, 1.03) + 60 * np.sin(2 * np.pi * 4 * times_s)
            sound = np.hanning(len(hertz)) ** 0.5 * np.sin(2 * np.pi * np.cumsum(hertz) / RATE_HZ)
        samples[(at * SPACING_S + 3) * RATE_HZ :][: len(sound)] += rng.uniform(0.03, 0.08) * sound
    return samples.astype(np.float32)


def is_warble(row):
    return 550 < row["low_hz"] + 100 < 750 and 0.5 < row["end_s"] - row["start_s"] < 1.1


def until(look):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (found := look()):
        assert time.monotonic() < deadline_s
        time.sleep(0.1)
    return found


class Taught(Station):
    def json(self, method, path, body=None, status=200):
        reply = self.request(method, path, json=body)
        assert reply.status_code == status, reply.text
        return reply.json()

    def detections(self):
        rows, cursor = [], 0
        while cursor is not None:
            page = self.json("GET", f"/v1/detections?order=oldest&limit=500&cursor={cursor}")
            rows, cursor = rows + page["detections"], page["next"]
        return rows

    def review(self, rows, **said):
        self.json("POST", "/v1/reviews", {"ids": [row["id"] for row in rows], **said})

    def after_training(self):
        until(lambda: self.json("GET", "/v1/models")["training"]["state"] != "running")
        return self.json("GET", "/v1/models")

    def retrain(self):
        self.json("POST", "/v1/models/training", status=202)
        state = self.after_training()
        assert state["training"]["state"] == "done", (state["training"], self.log)
        return state["models"][0]

    def use(self, name, status=200, **choice):
        return self.json("PUT", "/v1/models/current", {"model": name, **choice}, status)

    def in_use(self):
        models = self.json("GET", "/v1/models")["models"]
        return {stream: model["name"] for model in models for stream in model["used_by"]}


class Piped(Taught):
    """Live, from raw PCM."""

    def __init__(self, *arguments):
        pcm = ("-", "--rate", RATE_HZ, "--encoding", "f32le")
        super().__init__("serve", *pcm, *arguments, stdin=subprocess.PIPE)

    def play(self, samples):
        self.process.stdin.buffer.write(samples.tobytes())
        self.process.stdin.buffer.flush()

    def warbles(self, count):
        until(lambda: sum(map(is_warble, self.detections())) >= count)
        return list(filter(is_warble, self.detections()))
