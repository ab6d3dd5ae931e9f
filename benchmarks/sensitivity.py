"""The E/N0 at which half of each kind of sound is found, by Otolith and by scikit-maad.

Otolith runs at its defaults. Each window length of the peer gets the lowest threshold at which it
gives no more false events than Otolith did in the same scenes of noise alone.
"""

from bisect import bisect_left
from collections import defaultdict

import numpy as np

from benchmarks.common import Maad, otolith_boxes, pair, poisson_interval, print_table, start
from benchmarks.scenes import KINDS, RATE, scene

LEVELS_DB = range(6, 43, 3)
# Room for every kind at every level twice.
SCENE_S = 23 + 3 * 2 * len(KINDS) * len(LEVELS_DB)
WINDOWS = (256, 1024, 4096)
# All but the bins at 0 Hz and Nyquist. Left in, the first gives nearly all of the peer's false
# events, and costs it about 3 dB of threshold.
PEER_BAND_HZ = (1, RATE / 2 - 1)
THRESHOLDS_DB = np.arange(3, 20, 0.02)
# Far more than the false events of one scene can fill.
LOUDEST_FRAMES = 100
FIRST_NOISE_SEED = 10_000


def half_recall(found):
    """Spearman-Karber level and its standard error, from booleans shaped (levels, repeats)."""
    recall, step_db = np.mean(found, axis=1), LEVELS_DB.step
    variance = np.sum(recall * (1 - recall)) / (np.shape(found)[1] - 1)
    return LEVELS_DB[-1] + step_db / 2 - step_db * recall.sum(), step_db * np.sqrt(variance)


def peer_of(samples, window):
    return Maad(samples, RATE, window, band_hz=PEER_BAND_HZ)


def lowest_threshold(peers, most_events):
    """The threshold in dB, and the events that it gives."""

    def count(threshold_db):
        return sum(len(peer.boxes(threshold_db)) for peer in peers)

    # Far too low a threshold joins everything into a few regions, so search from the top.
    falling_db = THRESHOLDS_DB[::-1]
    coarse = next(at for at in range(0, len(falling_db), 25) if count(falling_db[at]) > most_events)
    too_low = bisect_left(falling_db, True, hi=coarse, key=lambda db: count(db) > most_events)
    return falling_db[too_low - 1], count(falling_db[too_low - 1])


def calibrate(seeds):
    """Otolith's false events, and for each window the peer's threshold and false events."""
    own_count, peers = 0, defaultdict(list)
    for seed in seeds:
        samples, _ = scene(FIRST_NOISE_SEED + seed, SCENE_S)
        own_count += len(otolith_boxes([samples], RATE))
        for window in WINDOWS:
            peers[window].append(peer_of(samples, window).keep_loudest(LOUDEST_FRAMES))
    return own_count, {window: lowest_threshold(peers[window], own_count) for window in WINDOWS}


def score(seeds, thresholds_db):
    """For Otolith (None) and each window: (level, standard error) of each kind."""
    found = defaultdict(list)
    for seed in seeds:
        samples, truth = scene(seed, SCENE_S, LEVELS_DB)
        results = {None: otolith_boxes([samples], RATE)}
        results |= {w: peer_of(samples, w).boxes(db) for w, db in thresholds_db.items()}
        for finder, boxes in results.items():
            for true, box in zip(truth, pair(boxes, truth), strict=True):
                found[finder, true["kind"], true["level"]].append(box is not None)
    return {
        finder: np.array(
            [half_recall([found[finder, kind, level] for level in LEVELS_DB]) for kind in KINDS]
        )
        for finder in (None, *thresholds_db)
    }


def mean_of(kinds):
    return kinds[:, 0].mean(), np.linalg.norm(kinds[:, 1]) / len(kinds)


def main():
    options = start(
        __doc__,
        scenes=(5, f"scenes of {SCENE_S} s with sounds"),
        noise_scenes=(3, "scenes of noise alone"),
        seed=(0, "the first scene's seed"),
    )
    own_count, peers = calibrate(range(options.seed, options.seed + options.noise_scenes))
    thresholds_db = {window: db for window, (db, _) in peers.items()}
    levels = score(range(options.seed, options.seed + options.scenes), thresholds_db)
    hours = options.noise_scenes * SCENE_S / 3600

    def row(name, finder, false_count):
        cells = [f"{db:.1f} ± {error:.1f}" for db, error in levels[finder]]
        mean = "{:.2f} ± {:.2f}".format(*mean_of(levels[finder]))
        return name, *cells, mean, f"{false_count / hours:.1f}"

    rows = [row(f"scikit-maad, {w} points, {db:.2f} dB", w, n) for w, (db, n) in peers.items()]
    rows.append(row("Otolith", None, own_count))
    leads_db = np.min([levels[window][:, 0] for window in WINDOWS], axis=0) - levels[None][:, 0]
    rows.append(("Lead over the peer's best", *(f"{db:+.1f}" for db in leads_db), "", ""))
    print_table(("E/N0, dB", *KINDS, "mean", "False an hour"), rows)

    best = min(WINDOWS, key=lambda window: mean_of(levels[window])[0])
    (peer_db, peer_error), (own_db, own_error) = mean_of(levels[best]), mean_of(levels[None])
    fewest, most = poisson_interval(own_count)
    print(
        f"\nLead over the best single window ({best} points):"
        f" {peer_db - own_db:.2f} ± {np.hypot(peer_error, own_error):.2f} dB."
        f"\nLeast lead on one kind: {leads_db.min():+.1f} dB ({KINDS[leads_db.argmin()]})."
        f"\n± is one standard error. {2 * options.scenes} sounds of each kind at each level from"
        f" {LEVELS_DB[0]} to {LEVELS_DB[-1]} dB;"
        f" {LEVELS_DB[-1] + LEVELS_DB.step / 2} means never found."
        f"\nOtolith gave {own_count} false events in {hours:.2f} h"
        f" (95% interval {fewest / hours:.1f} to {most / hours:.1f} an hour)."
    )


if __name__ == "__main__":
    main()
