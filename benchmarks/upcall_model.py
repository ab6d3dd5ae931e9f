"""Right whale upcalls in long recordings, by a model that never heard that day.

Each day is left out in turn. `otolith.train` gets the other days' table and `otolith.detect` the
day's recordings, both with no options. One threshold on the upcall score serves all days.
The recordings and their annotations are from the DCLDE 2013 workshop.
Run with `python -m benchmarks.upcall_model`.
"""

import csv
import tempfile
import time
from pathlib import Path

import soundfile

import otolith
from benchmarks.common import DATA, print_table, start
from benchmarks.upcalls import matched

FOLDER = DATA / "upcalls"
PRECISIONS = (0.95, 0.9, 0.8)


def held_out_detections(rows, day, scratch):
    with (scratch / "labels.csv").open("w", newline="") as table:
        writer = csv.DictWriter(table, rows[0])
        writer.writeheader()
        writer.writerows(r | {"file": FOLDER / r["file"]} for r in rows if r["group"] != day)
    otolith.train(scratch / "labels.csv", scratch / "model.onnx")
    return {
        file: [d.to_dict() for d in otolith.detect(FOLDER / file, model=scratch / "model.onnx")]
        for file in sorted({row["file"] for row in rows if row["group"] == day})
    }


def count(detections, calls, keep):
    """How many detections are kept, and how many calls they match one to one."""
    kept = {file: list(filter(keep, found)) for file, found in detections.items()}
    return sum(map(len, kept.values())), sum(len(matched(kept[f], calls[f])) for f in kept)


def main():
    start(__doc__)
    with (FOLDER / "labels.csv").open() as table:
        rows = list(csv.DictReader(table))
    calls = {row["file"]: [] for row in rows}
    for row in sorted(rows, key=lambda row: float(row["start_s"])):
        calls[row["file"]].append((float(row["start_s"]), float(row["end_s"])))
    hours = sum(soundfile.info(FOLDER / file).duration for file in calls) / 3600
    detections = {}

    def is_named(detection):
        return detection["label"] == "upcall"

    def days():
        for day in sorted({row["group"] for row in rows}):
            began = time.perf_counter()
            with tempfile.TemporaryDirectory() as scratch:
                found = held_out_detections(rows, day, Path(scratch))
            detections.update(found)
            total, seconds = sum(len(calls[file]) for file in found), time.perf_counter() - began
            heard = count(found, calls, lambda _: True)[1]
            yield day, total, heard, *count(found, calls, is_named), f"{seconds:.0f}"

    print_table(["Day left out", "Calls", "Detected", "Named upcall", "Right", "Seconds"], days())

    scores = {d["scores"]["upcall"] for found in detections.values() for d in found}
    curve = [count(detections, calls, lambda d, s=s: d["scores"]["upcall"] >= s) for s in scores]
    points = {"Labelled `upcall`": count(detections, calls, is_named)}
    for precision in PRECISIONS:
        precise = [(kept, right) for kept, right in curve if right >= precision * kept]
        best = max(precise, key=lambda point: (point[1], -point[0]), default=(0, 0))
        points[f"Best threshold for {precision:.0%} precision"] = best
    print_table(
        ["Detections", "Recall", "Precision", "False alarms an hour"],
        [
            (
                name,
                f"{right / len(rows):.1%}",
                f"{right / max(kept, 1):.1%}",
                f"{(kept - right) / hours:.1f}",
            )
            for name, (kept, right) in points.items()
        ],
    )


if __name__ == "__main__":
    main()
