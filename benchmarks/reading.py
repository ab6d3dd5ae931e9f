"""How long a drive's headers take to read, and what a hostile header costs.

python -m benchmarks.reading
"""

import resource
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from otolith_dsp.archive.runs import find_runs
from otolith_dsp.sources.files import find_audio
from tests.dsp.recorders import SAMPLES, chunk, encoded, fmt, patched, wav

FILE_COUNT = 10_000


def survey(folder):
    """CPU seconds, runs and problems."""
    problems = []
    began_s = time.process_time()
    runs = find_runs(find_audio([folder]), None, problems.append)
    return time.process_time() - began_s, runs, problems


def many_files():
    for kind in ("WAV", "FLAC"):
        content = encoded(kind, samples=SAMPLES[:10_000], rate_hz=2000)
        with tempfile.TemporaryDirectory() as folder:
            for index in range(FILE_COUNT):
                start = datetime(2024, 1, 1) + timedelta(seconds=5 * index)
                Path(folder, f"ST1_{start:%Y%m%d_%H%M%S}.{kind}").write_bytes(content)
            took_s, runs, _ = survey(folder)
        print(f"{FILE_COUNT} {kind} files: {len(runs)} run, in {took_s:.2f} s")


def hostile_headers():
    files = {
        "rate": wav(form=fmt(rate_hz=2**32 - 1)),
        "channels": wav(form=fmt(channels=65_535)),
        "WAV size": wav(size=2**32 - 2),
        "RF64 size": patched(encoded("RF64"), b"ds64", 16, b"\xff" * 8),
        "FLAC size": patched(encoded("FLAC"), b"fLaC", 21, b"\xff" * 5),
        "chunk size": wav(before=chunk(b"guan", b"", size=2**32 - 2)),
        "a million chunks": wav(before=chunk(b"JUNK", b"") * 10**6),
        "a tail of names": wav(size=0, after=b"JUNK\0\0\0\0" * 10**4 + b"abc"),
    }
    for name, content in files.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "a.wav").write_bytes(content)
            took_s, _, [problem] = survey(folder)
        print(f"{name}: {1000 * took_s:.0f} ms, {str(problem).removeprefix(folder)}")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    hostile_headers()
    many_files()
