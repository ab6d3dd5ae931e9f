"""How `otolith detect` scales: with workers, with many small files, and with one huge file.

Each figure is of the whole command, from its start to its exit, on simulated sea.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import psutil
import soundfile

from benchmarks.common import print_table, start

OTOLITH = [sys.executable, "-m", "otolith"]
SEA_S, FILE_S = 600, 5
BEGAN = datetime(2024, 1, 1, tzinfo=UTC)


def simulate(folder, rate_hz, sounds_per_minute):
    """Ten minutes, which longer recordings repeat."""
    path = folder / "sea.wav"
    options = ["--duration", str(SEA_S), "--rate", str(rate_hz), "--seed", "1", "--no-ships"]
    options += ["--sounds-per-minute", str(sounds_per_minute)]
    subprocess.run([*OTOLITH, "simulate", "-o", path, *options], check=True, capture_output=True)
    return soundfile.read(path, dtype="int16")[0]


def write_long(path, sea, rate_hz, duration_s):
    with soundfile.SoundFile(path, "w", rate_hz, 1, "PCM_16", format="RF64") as out:
        for first in range(0, round(duration_s * rate_hz), len(sea)):
            out.write(sea[: round(duration_s * rate_hz) - first])
    return path


def write_short(folder, sea, rate_hz, count, every_s):
    folder.mkdir()
    pieces = np.split(sea, SEA_S // FILE_S)
    for number in range(count):
        name = f"{BEGAN + timedelta(seconds=number * every_s):%Y%m%d_%H%M%S}.wav"
        soundfile.write(folder / name, pieces[number % len(pieces)], rate_hz)
    return folder


def detect(path, workers, watch_memory=False):
    """Seconds by the clock, seconds of processor, the most memory in all, and the table."""
    output = path.with_suffix(".csv")
    command = [*OTOLITH, "detect", path, "-o", output, "--overwrite", "--workers", str(workers)]
    began_s, used_s, most_bytes = time.perf_counter(), children_cpu_s(), 0
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as process:
        while watch_memory and process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children()]
                most_bytes = max(most_bytes, sum(each.memory_full_info().pss for each in family))
            time.sleep(0.1)
    if process.returncode:
        sys.exit(f"otolith detect {path} failed")
    took_s = time.perf_counter() - began_s
    return took_s, children_cpu_s() - used_s, most_bytes, output.read_bytes()


def children_cpu_s():
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system


def workers(folder, sea, arguments):
    path = write_long(folder / "long.wav", sea, arguments.rate_hz, arguments.hours * 3600)
    one, two = detect(path, 1), detect(path, 2)
    print_table(
        ["Workers", "Seconds", "CPU seconds", "Speed over one", "Same bytes"],
        [
            [count, f"{run[0]:.1f}", f"{run[1]:.1f}", f"{one[0] / run[0]:.2f}", run[3] == one[3]]
            for count, run in ((1, one), (2, two))
        ],
    )


def files(folder, sea, arguments):
    rate_hz, count = arguments.rate_hz, arguments.files
    inputs = {
        "One file": write_long(folder / "long.wav", sea, rate_hz, count * FILE_S),
        "Files that follow on": write_short(folder / "joined", sea, rate_hz, count, FILE_S),
        "Duty-cycled files": write_short(folder / "cycled", sea, rate_hz, count, 60),
    }
    runs = {name: detect(path, 2) for name, path in inputs.items()}
    took_s, used_s, *_ = runs["One file"]
    print_table(
        ["Input", "Seconds", "CPU seconds", "Speed over one file", "By CPU", "Detections"],
        [
            [
                name,
                *(f"{seconds:.1f}" for seconds in run[:2]),
                f"{took_s / run[0]:.2f}",
                f"{used_s / run[1]:.2f}",
                run[3].count(b"\n") - 1,
            ]
            for name, run in runs.items()
        ],
    )


def memory(folder, sea, arguments):
    def row(gigabytes):
        duration_s = gigabytes * 1e9 / 2 / arguments.rate_hz
        path = write_long(folder / "long.wav", sea, arguments.rate_hz, duration_s)
        return [f"{gigabytes:g}", *(f"{detect(path, n, True)[2] / 1e6:.0f}" for n in (1, 2))]

    sizes = (arguments.gigabytes / 50, arguments.gigabytes)
    print_table(["File, GB", "MB with one worker", "MB with two"], map(row, sizes))


def main():
    parts = {part.__name__: part for part in (workers, files, memory)}
    arguments = start(
        __doc__,
        list(parts),
        rate_hz=(48_000, "sample rate"),
        sounds_per_minute=(1.0, "a quiet sea leaves overheads nowhere to hide"),
        hours=(8.0, "length of the file that workers share"),
        files=(10_000, "how many five-second files"),
        gigabytes=(5.0, "size of the huge file"),
    )
    with tempfile.TemporaryDirectory() as folder:
        sea = simulate(Path(folder), arguments.rate_hz, arguments.sounds_per_minute)
        detect(Path(folder) / "sea.wav", 1)  # compiles
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), sea, arguments)


if __name__ == "__main__":
    main()
