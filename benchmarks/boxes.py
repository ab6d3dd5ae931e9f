"""How tight the boxes of clear sounds are, and how often a sound gives exactly one."""

from collections import defaultdict

import numpy as np

from benchmarks.common import otolith_boxes, print_table, start
from benchmarks.scenes import KINDS, RATE, matches, scene

LEVELS_DB = (30, 40, 50, 60)
# Room for every kind at every level six times.
SCENE_S = 23 + 3 * 6 * len(KINDS) * len(LEVELS_DB)
TOLERANCE_S, TOLERANCE_SHARE = 0.01, 0.1
# A box at any frequency this near in time is one more detection of the same sound.
NEAR_S = 0.25


def judge(boxes, true):
    """The number of detections, and the errors in start and end of the one that overlaps most."""
    start_s, end_s = true["start_s"], true["end_s"]
    near = [b for b in boxes if b["start_s"] <= end_s + NEAR_S and b["end_s"] >= start_s - NEAR_S]
    fitting = [box for box in near if matches(box, true)]
    if not fitting:
        return 0, np.nan, np.nan
    best = max(fitting, key=lambda box: min(box["end_s"], end_s) - max(box["start_s"], start_s))
    return len(near), best["start_s"] - start_s, best["end_s"] - end_s


def summary(results):
    counts, start_errors_s, end_errors_s, tolerances_s = np.transpose(results)
    starts, ends = abs(start_errors_s) <= tolerances_s, abs(end_errors_s) <= tolerances_s
    shares = [f"{hit.mean():.1%}" for hit in (counts > 0, counts == 1, starts, ends, starts & ends)]
    medians = [
        f"{1000 * np.nanmedian(errors_s):+.1f}" for errors_s in (start_errors_s, end_errors_s)
    ]
    return len(results), *shares, *medians


def main():
    options = start(
        __doc__, scenes=(10, f"scenes of {SCENE_S} s"), seed=(0, "the first one's seed")
    )
    results = defaultdict(list)
    for seed in range(options.seed, options.seed + options.scenes):
        samples, truth = scene(seed, SCENE_S, LEVELS_DB)
        boxes = otolith_boxes([samples], RATE)
        for true in truth:
            tolerance_s = max(TOLERANCE_S, TOLERANCE_SHARE * (true["end_s"] - true["start_s"]))
            result = (*judge(boxes, true), tolerance_s)
            for group in (true["kind"], f"{true['level']} dB", "all"):
                results[group].append(result)
    shares = ("Found", "Exactly one", "Start tight", "End tight", "Both tight")
    print_table(
        ("Sounds", "Count", *shares, "Median start error, ms", "Median end error, ms"),
        [(g, *summary(results[g])) for g in (*KINDS, *(f"{db} dB" for db in LEVELS_DB), "all")],
    )
    print(
        "\nTight is within 10 ms or 10% of the duration, whichever is larger. Levels are E/N0."
        " The truth is the whole waveform, with any tail that has sunk under the noise."
    )


if __name__ == "__main__":
    main()
