"""A model of tight clips in a noisy stream, sounds it was never taught, and training time.

All on the 14 simulated kinds. Run with `python -m benchmarks.own_sounds`.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

import otolith
from benchmarks.common import describe_machine, print_table
from benchmarks.few_shot import train_on
from otolith_dsp.simulation import PAPER_KINDS, clip

RATE_HZ = 25_000
EXAMPLES, TESTS = 5, 8
TIMED_CLIPS = 500
MARGIN_S = 0.02


def tight(samples, truth):
    first, last = ((truth.start_s - MARGIN_S) * RATE_HZ, (truth.end_s + MARGIN_S) * RATE_HZ)
    return samples[int(first) : int(last)]


def tight_files(folder, seeds):
    rows = []
    for seed in seeds:
        for kind in PAPER_KINDS:
            rows.append((Path(folder, f"{kind}_{seed}.wav"), kind))
            soundfile.write(
                rows[-1][0], tight(*clip(kind, seed, rate_hz=RATE_HZ)), RATE_HZ, "FLOAT"
            )
    return rows


def streamed_label(model, samples, truth):
    """The label of the detection that shares most of the sound's box."""

    def shared(found):
        seconds = min(found.end_s, truth.end_s) - max(found.start_s, truth.start_s)
        hertz = min(found.high_hz, truth.high_hz) - max(found.low_hz, truth.low_hz)
        return max(seconds, 0) * max(hertz, 0) * 10 ** (found.snr_db / 10)

    best = max(otolith.detect(samples, RATE_HZ, model=model), key=shared, default=None)
    return best.label if best and shared(best) else None


def in_a_stream(rows, tests):
    model = train_on(rows)
    as_clips = [model.classify_clip(tight(*test), RATE_HZ).label == test[1].kind for test in tests]
    streamed = [streamed_label(model, *test) == test[1].kind for test in tests]
    yield "Label right, as tight clips", f"{np.mean(as_clips):.1%}"
    yield "Label right, detected in a noisy stream", f"{np.mean(streamed):.1%}"


def left_out(rows, tests):
    refused, kept = [], []
    for absent in PAPER_KINDS:
        model = train_on([row for row in rows if row[1] != absent])
        for test in tests:
            is_unknown = model.classify_clip(tight(*test), RATE_HZ).label == "unknown"
            if test[1].kind == absent:
                refused.append(is_unknown)
            else:
                kept.append(not is_unknown)
    yield "Sounds of a kind left out that come back `unknown`", f"{np.mean(refused):.1%}"
    yield "Sounds of the taught kinds that are named", f"{np.mean(kept):.1%}"


def training_time(folder, first_seed):
    rows = tight_files(folder, range(first_seed, first_seed + TIMED_CLIPS // len(PAPER_KINDS) + 1))
    began_s, began_cpu_s = time.perf_counter(), time.process_time()
    train_on(rows[:TIMED_CLIPS])
    took = time.perf_counter() - began_s, time.process_time() - began_cpu_s
    yield f"Training on {TIMED_CLIPS} clips", "{:.0f} s ({:.0f} s of CPU)".format(*took)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["stream", "unknown", "time"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + EXAMPLES + TESTS)
    tests = [clip(kind, seed, rate_hz=RATE_HZ) for kind in PAPER_KINDS for seed in seeds[EXAMPLES:]]
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        rows = tight_files(folder, seeds[:EXAMPLES])
        results = {
            "stream": in_a_stream(rows, tests),
            "unknown": left_out(rows, tests),
            "time": training_time(folder, seeds[0]),
        }
        print_table(
            ["Measure", "Result"], (row for name in arguments.only for row in results[name])
        )


if __name__ == "__main__":
    main()
