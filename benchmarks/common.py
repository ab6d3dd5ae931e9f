"""What the detection benchmarks share: the data folder, Otolith and its peer as box finders."""

import platform
import warnings
from pathlib import Path

import numpy as np

from otolith_dsp.detection.detector import Detector

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
BOX_FIELDS = ("start_s", "end_s", "low_hz", "high_hz")


def describe_machine():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()}, Python {platform.python_version()}"


def otolith_boxes(blocks, rate_hz, **settings):
    detector = Detector(rate_hz, **settings)
    boxes = []
    for block in [*blocks, None]:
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

    def boxes(self, threshold_db, least_cells=4):
        from maad import rois

        mask = rois.create_mask(
            self.db, mode_bin="absolute", bin_h=threshold_db, bin_l=threshold_db - 2
        )
        with warnings.catch_warnings(action="ignore"):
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
