"""Files as recorders write them, built byte by byte."""

import io
import struct

import numpy as np
import soundfile

from otolith_dsp.archive.runs import find_runs
from otolith_dsp.archive.times import Clocks
from otolith_dsp.sources.files import find_audio

RATE_HZ = 1000
COUNTS = np.random.default_rng(0).integers(-9000, 9000, 40_000).astype("<i2")
SAMPLES = (COUNTS / 2**15).astype(np.float32)[:, None]


def chunk(name, content, size=None):
    stated = len(content) if size is None else size
    return name + struct.pack("<I", stated) + content + bytes(len(content) % 2)


def fmt(rate_hz=RATE_HZ, channels=1, bits=16, slot=2):
    frame = channels * slot
    fields = 1, channels, rate_hz, rate_hz * frame % 2**32, frame % 2**16, bits
    return chunk(b"fmt ", struct.pack("<HHIIHH", *fields))


def wav(counts=COUNTS, *, before=b"", after=b"", size=None, riff_size=None, form=None):
    body = b"WAVE" + (form or fmt()) + before + chunk(b"data", counts.tobytes(), size) + after
    return b"RIFF" + struct.pack("<I", len(body) if riff_size is None else riff_size) + body


def info(**tags):
    notes = (chunk(name.encode(), text.encode() + b"\0") for name, text in tags.items())
    return chunk(b"LIST", b"INFO" + b"".join(notes))


def bext(date, clock, count=0):
    return chunk(b"bext", bytes(320) + (date + clock).encode() + struct.pack("<Q256x", count))


def harp(rows, frames, version=1):
    """A row is (minute, second, millisecond) of 09:00 on 17 June 2013."""
    extra = bytes(4 if version == 2 else 0)
    start = 108 + len(extra) + (32 + len(extra)) * len(rows)
    table = b"".join(
        struct.pack("<6BHII16x", 13, 6, 17, 9, *row, start + 2 * frames * index, 2 * frames) + extra
        for index, row in enumerate(rows)
    )
    return chunk(b"harp", struct.pack("<B35xH18x", version, len(rows)) + extra + table)


def encoded(container, subtype=None, samples=SAMPLES, rate_hz=8000, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate_hz, subtype, format=container, **options)
    return file.getvalue()


def patched(content, mark, offset, new):
    at = content.index(mark) + offset
    return content[:at] + new + content[at + len(new) :]


def runs_of(folder, files, **clocks):
    """Writes the files, and gives their runs and the text of their problems."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    problems = []
    runs = find_runs(find_audio([folder]), Clocks(**clocks), problems.append)
    return runs, [str(problem) for problem in problems]


def heard(run, *arguments, **options):
    return np.concatenate(list(run.blocks(*arguments, **options)))
