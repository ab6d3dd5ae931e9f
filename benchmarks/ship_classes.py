"""The ship paper's three-class experiment on simulated ships, through `train --window`.

1,620 samples of 6,000 points at 4,800 Hz. No ship is in both training and test.
Run with `python -m benchmarks.ship_classes`.
"""

import csv
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from scipy import stats

from benchmarks.common import print_table, start
from otolith_dsp.simulation import SHIP_CLASSES, ambient_noise, ship_clip
from otolith_models.windows.model import WindowModel
from otolith_models.windows.trainer import WINDOW_RECIPES, train_windows

RATE_HZ, FRAMES = 4800, 6000
SHIPS_A_CLASS, TAKES = 90, 6
QUIET_SEAS = 100


def interval(right, count):
    low, high = stats.binomtest(right, count).proportion_ci(method="wilson")
    return f"{right / count:.1%} ({low:.0%} to {high:.0%})"


def samples_of(first_seed, snr_db):
    for at, name in enumerate(SHIP_CLASSES):
        for ship in range(SHIPS_A_CLASS):
            seed = first_seed + at * SHIPS_A_CLASS + ship
            for take in range(TAKES):
                options = {"snr_db": snr_db, "ship_class": name, "take": take}
                samples, _ = ship_clip(
                    seed, rate_hz=RATE_HZ, duration_s=FRAMES / RATE_HZ, **options
                )
                yield samples, name, seed, ship % 3 == 2


def write_table(folder, clips):
    with (folder / "labels.csv").open("w") as file:
        table = csv.writer(file)
        table.writerow(["file", "label", "group"])
        for at, (samples, name, seed, _) in enumerate(clips):
            soundfile.write(folder / f"{at}.wav", samples, RATE_HZ, "FLOAT")
            table.writerow([f"{at}.wav", name, seed])


def main():
    arguments = start(
        __doc__, list(WINDOW_RECIPES), seed=(9000, "of the first ship"), snr_db=(0.0, "in band")
    )
    clips = list(samples_of(arguments.seed, arguments.snr_db))
    unseen = [clip for clip in clips if clip[3]]
    rng = np.random.default_rng(arguments.seed)
    seas = [ambient_noise(rng, 20 * RATE_HZ, RATE_HZ) for _ in range(QUIET_SEAS)]

    def row(recipe, folder):
        began_s = time.process_time()
        train_windows(folder / "labels.csv", folder / "m.onnx", FRAMES / RATE_HZ, recipe=recipe)
        took_s, model = time.process_time() - began_s, WindowModel(folder / "m.onnx")
        right = sum(model.classify_clip(clip[0], RATE_HZ).label == clip[1] for clip in unseen)
        named = sum(model.classify_clip(sea, RATE_HZ).label != "unknown" for sea in seas)
        return recipe, interval(right, len(unseen)), f"{named} of {len(seas)}", f"{took_s:.0f} s"

    with tempfile.TemporaryDirectory() as folder:
        write_table(Path(folder), [clip for clip in clips if not clip[3]])
        print_table(
            ["Recipe", f"Right, of {len(unseen)} samples", "Empty seas named", "Training"],
            (row(recipe, Path(folder)) for recipe in arguments.only),
        )


if __name__ == "__main__":
    main()
