"""Stored detections as examples: which label a review teaches, and which belong together."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from otolith.store.records import to_ms
from otolith_models.description import UNKNOWN

# Sounds closer than this share their clips' margins, or are parts or echoes of one another.
_BOUT_GAP_S = 2.0
# A chorus with no pause is still cut up, or none of it could be held out.
_LONGEST_BOUT_S = 60.0


def taught_label(row: Mapping[str, Any]) -> str | None:
    """A rejected sound is of no interest, which models call `unknown`."""
    if not (review := row["review"]):
        return None
    return UNKNOWN if review["verdict"] == "rejected" else review["label"]


def in_bouts(rows: Iterable[dict[str, Any]]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Numbers the runs of neighbouring sounds, in each stream's order of time."""
    bout, place, start_s, end_s = 0, None, 0.0, 0.0
    for row in sorted(rows, key=_moment):
        stream, file, _, at_s = _moment(row)
        is_near = start_s <= at_s <= min(end_s + _BOUT_GAP_S, start_s + _LONGEST_BOUT_S)
        if place != (stream, file) or not is_near:
            bout, place, start_s, end_s = bout + 1, (stream, file), at_s, at_s
        end_s = max(end_s, at_s + row["end_s"] - row["start_s"])
        yield bout, row


def _moment(row: Mapping[str, Any]) -> tuple[str, str, str, float]:
    """A live stream's seconds start again with the station, so there the clock leads.

    Dated files share one clock: a bout goes on across a join, and on an array's other hydrophones.
    """
    if row["file"] and row["time"]:
        return row["stream"], "", "", to_ms(row["time"]) / 1000
    clock = "" if row["file"] else row["time"] or ""
    return row["stream"], row["file"] or "", clock, row["start_s"]
