"""More like this: of the twenty detections ranked nearest to one, how many are of its kind."""

import csv
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

import otolith
from benchmarks.common import DATA, print_table, start
from otolith.likeness import Likeness
from otolith.station.clipping import Ring
from otolith.store import DetectionQuery, Store
from otolith_dsp.simulation import KINDS, clip
from otolith_dsp.sources.files import read_audio
from otolith_dsp.sources.source import Take

RANKED = 20
RATE_HZ = 48_000
CALLS_A_KIND = 24


def store_sounds(store, samples, rate_hz):
    """All that the detector finds, with clips as a station cuts them."""
    samples = samples.reshape(len(samples), -1)[:, :1]
    pipeline, ring = otolith.Pipeline(rate_hz, classify=False), Ring(Take(rate_hz, 1, ()), None)
    rows = []
    with store.batch() as batch:
        for block in [*np.split(samples, range(0, len(samples), 5 * int(rate_hz))[1:]), None]:
            if block is not None:
                ring.add(block)
            for found in pipeline.flush() if block is None else pipeline.feed(block):
                rows.append(batch.add_detection(replace(found, stream="sea").to_dict()).fields)
                batch.set_clip(rows[-1], ring.cut(1, found.start_s, found.end_s))
    return rows


def overlapping(rows, start_s, end_s, low_hz=0, high_hz=np.inf):
    return [
        row
        for row in rows
        if row["start_s"] < end_s and row["end_s"] > start_s
        if row["low_hz"] < high_hz and row["high_hz"] > low_hz
    ]


def energy(row):
    return (
        10 ** (row["snr_db"] / 10)
        * (row["end_s"] - row["start_s"])
        * (row["high_hz"] - row["low_hz"])
    )


def simulated(store, half):
    """Each call is at a site of its own. Gives the kind of each detection, and the examples."""
    kinds, examples = {}, []
    for name in (name for name, kind in KINDS.items() if kind.lowest_rate_hz <= RATE_HZ):
        for seed in range(1000 * half, 1000 * half + CALLS_A_KIND):
            samples, true = clip(name, seed, rate_hz=RATE_HZ, lead_s=2)
            rows = store_sounds(store, samples, RATE_HZ)
            own = overlapping(rows, true.start_s, true.end_s, true.low_hz, true.high_hz)
            kinds |= {row["id"]: (name, seed) for row in own}
            examples += [max(own, key=energy)["id"]] if own and seed % 6 == 0 else []
    return kinds, examples


def upcalls(store, half):
    """The first day is for choosing a design, and the other three for testing."""
    marks, kinds, examples = defaultdict(list), {}, []
    with (DATA / "upcalls" / "labels.csv").open() as table:
        for row in csv.DictReader(table):
            if (row["group"] != "20090328") == bool(half):
                marks[row["file"]].append((float(row["start_s"]), float(row["end_s"])))
    for file, times in marks.items():
        rows = store_sounds(store, *read_audio(DATA / "upcalls" / file))
        for mark in times:
            if own := overlapping(rows, *mark, 60, 250):
                examples.append(max(own, key=energy)["id"])
                kinds[examples[-1]] = "upcall", (file, mark)
    return kinds, examples


def orca_calls(store, half):
    """All clips are stored. Odd call types are the examples for choosing, and even for testing."""
    kinds, examples = {}, []
    with (DATA / "orca_calls" / "labels.csv").open() as table:
        for row in csv.DictReader(table):
            rows = store_sounds(store, *read_audio(DATA / "orca_calls" / row["file"]))
            kinds |= {found["id"]: (row["label"], row["file"]) for found in rows}
            if rows and int(row["label"][1:3]) % 2 != half:
                examples.append(max(rows, key=energy)["id"])
    return kinds, examples


def precisions(kinds, examples, ranking):
    """Among the first 20, or as many as there are other calls of the kind, if those are fewer.

    Other pieces of the example's own call are passed over.
    """
    calls, shares = Counter(kind for kind, _ in set(kinds.values())), []
    for id in examples:
        kind = kinds[id][0]
        if count := min(RANKED, calls[kind] - 1):
            others = [kinds.get(other, [None]) for other in ranking(id)]
            first = [other for other in others if other != kinds[id]][:count]
            shares.append(sum(other[0] == kind for other in first) / count)
    return shares


def measure(fill, half):
    with tempfile.TemporaryDirectory() as folder, Store(folder) as store:
        kinds, examples = fill(store, half)
        query, likeness, spent_s = DetectionQuery(limit=3 * RANKED), Likeness(store), []

        def by_box(id):
            return [each.row["id"] for each in store.nearest_boxes(store.detection(id), query)[0]]

        def as_served(id):
            began_s = time.thread_time()
            rows, _ = likeness.most_like(store.detection(id), query)
            spent_s.append(time.thread_time() - began_s)
            return [row["id"] for row in rows]

        def reached(id):
            """Of its kind's other calls, the share nearer in box than all but 2% of the rest."""
            near, _ = store.nearest_boxes(store.detection(id), DetectionQuery(limit=10**6))
            calls = [kinds.get(each.row["id"], [None]) for each in near]
            own = [
                at for at, call in enumerate(calls) if call[0] == kinds[id][0] if call != kinds[id]
            ]
            rest = [at for at, call in enumerate(calls) if call[0] != kinds[id][0]]
            found = {calls[at] for at in own if at < rest[len(rest) // 50]}
            return len(found) / len({calls[at] for at in own}) if own else np.nan

        scores = [precisions(kinds, examples, ranking) for ranking in (by_box, as_served)]
        return [
            fill.__name__,
            store.timeline(DetectionQuery()).total,
            len(scores[0]),
            *(f"{np.mean(shares):.2f}" for shares in scores),
            f"{np.nanmean([reached(id) for id in examples]):.2f}",
            *(f"{seconds:.2f}" for seconds in (spent_s[0], np.median(spent_s))),
        ]


def main():
    parts = {fill.__name__: fill for fill in (simulated, upcalls, orca_calls)}
    arguments = start(__doc__, list(parts), half=(1, "0 chose the design, and 1 tests it"))
    print_table(
        ["Set", "Stored", "Examples", "Box alone", "As served", "Reach", "First, s", "Median, s"],
        (measure(parts[name], arguments.half) for name in arguments.only),
    )


if __name__ == "__main__":
    main()
