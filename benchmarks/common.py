"""What the detection benchmarks share: Otolith and its peer as box finders, scoring, tables."""

import argparse
import os
import platform
import warnings
from itertools import chain
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse, stats
from threadpoolctl import threadpool_limits

from benchmarks.scenes import matches
from otolith_dsp.detection.detector import Detector

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
BOX_FIELDS = ("start_s", "end_s", "low_hz", "high_hz")

# scikit-maad calls scikit-image and pandas in ways that they mean to drop.
warnings.filterwarnings("ignore", category=FutureWarning, module="maad")


def describe_machine():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()}, Python {platform.python_version()}"


def start(description, parts=(), **options):
    """Parse the command line, hold libraries to one thread and name the machine.

    Each option is its default and its help. `parts` are the tables that `--only` chooses among.
    """
    parser = argparse.ArgumentParser(description=description)
    for name, (default, text) in options.items():
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, type=type(default), default=default, help=f"{text} ({default})")
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    threadpool_limits(1)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    print(f"{describe_machine()}; load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    return arguments


def print_table(header, rows):
    """As Markdown, each row as soon as it is known."""
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def poisson_interval(count):
    """The exact 95% interval for the mean behind a count."""
    return stats.gamma.ppf(0.025, count) if count else 0.0, stats.gamma.ppf(0.975, count + 1)


def pair(boxes, truth):
    """For each true sound its box or None, matching as many as can be, one to one."""
    fits = np.array([[matches(box, true) for box in boxes] for true in truth], bool)
    chosen = sparse.csgraph.maximum_bipartite_matching(sparse.csr_array(fits), "column")
    return [boxes[index] if index >= 0 else None for index in chosen]


def otolith_boxes(blocks, rate_hz, **settings):
    detector = Detector(rate_hz, **settings)
    boxes = []
    for block in chain(blocks, [None]):
        events = detector.flush() if block is None else detector.feed(block)
        boxes += [{field: getattr(event, field) for field in BOX_FIELDS} for event in events]
    return boxes


class Maad:
    """scikit-maad's 2-D region detector. The equalised spectrogram is kept for any threshold."""

    def __init__(self, samples, rate_hz, window, *, band_hz=None, overlap=0.5):
        from maad import sound, util

        power, self.times_s, self.hz, _ = sound.spectrogram(
            samples, rate_hz, nperseg=window, noverlap=int(window * overlap), flims=band_hz
        )
        self.db = util.power2dB(sound.smooth(sound.median_equalizer(power), std=1))
        self.db -= np.median(self.db)

    def keep_loudest(self, frame_count, margin_frames=16):
        """Drop all but the surroundings of the loudest frames, for quick counts of rare events."""
        loudest = np.zeros(len(self.times_s), bool)
        loudest[np.argsort(self.db.max(axis=0))[-frame_count:]] = True
        kept = ndimage.binary_dilation(loudest, iterations=margin_frames)
        self.db = self.db[:, kept]
        return self

    def boxes(self, threshold_db, least_cells=4):
        from maad import rois

        with warnings.catch_warnings(action="ignore"):
            mask = rois.create_mask(
                self.db, mode_bin="absolute", bin_h=threshold_db, bin_l=threshold_db - 2
            )
            _, regions = rois.select_rois(mask, min_roi=least_cells)
        half_s, half_hz = np.diff(self.times_s[:2])[0] / 2, np.diff(self.hz[:2])[0] / 2
        return [
            {
                "start_s": self.times_s[int(region.min_x)] - half_s,
                "end_s": self.times_s[int(region.max_x)] + half_s,
                "low_hz": self.hz[int(region.min_y)] - half_hz,
                "high_hz": self.hz[int(region.max_y)] + half_hz,
            }
            for region in regions.itertuples()
        ]
