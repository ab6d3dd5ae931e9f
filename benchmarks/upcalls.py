"""Recall of real right whale upcalls, and the events an hour that it costs.

The recordings and their annotations are from the DCLDE 2013 workshop.
Run with `python -m benchmarks.upcalls`.
"""

import csv

import soundfile

from benchmarks.common import DATA, Maad, otolith_boxes

BAND_HZ = (50, 400)
MAAD_THRESHOLDS_DB = (6, 7, 8, 9, 10)


def matched(boxes, calls):
    """Calls matched one to one by a box that overlaps them and is at most 2 s longer."""
    free, found = list(boxes), []
    for start_s, end_s in calls:
        for box in free:
            overlaps = box["start_s"] <= end_s and box["end_s"] >= start_s
            if overlaps and box["end_s"] - box["start_s"] <= end_s - start_s + 2:
                free.remove(box)
                found.append((start_s, end_s))
                break
    return found


def recordings():
    with (DATA / "upcalls" / "labels.csv").open() as table:
        rows = list(csv.DictReader(table))
    for path in sorted((DATA / "upcalls").glob("*.flac")):
        calls = [(float(r["start_s"]), float(r["end_s"])) for r in rows if r["file"] == path.name]
        yield *soundfile.read(path, dtype="float32"), calls


def main():
    totals, hours, call_count = {}, 0, 0
    for samples, rate_hz, calls in recordings():
        hours, call_count = hours + len(samples) / rate_hz / 3600, call_count + len(calls)
        peer = Maad(samples, rate_hz, 256, band_hz=BAND_HZ, overlap=0.75)
        results = {"Otolith": otolith_boxes([samples], rate_hz, band_hz=BAND_HZ)}
        results |= {f"scikit-maad, {db} dB": peer.boxes(db, 40) for db in MAAD_THRESHOLDS_DB}
        for name, boxes in results.items():
            found, events = totals.get(name, (0, 0))
            totals[name] = found + len(matched(boxes, calls)), events + len(boxes)
    for name, (found, events) in totals.items():
        print(
            f"{name:20} {found / call_count:6.1%} of {call_count} at {events / hours:5.0f} an hour"
        )


if __name__ == "__main__":
    main()
