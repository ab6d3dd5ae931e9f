"""The first step of a search by likeness: the detections nearest to one in band and length."""

import json
from sqlite3 import Connection
from typing import Any, NamedTuple

from otolith.store import search
from otolith.store.records import DetectionQuery

# What is added to each measure, so that the ratio of two tiny values is no gulf.
_SLACKS = {"low_hz": 5.0, "high_hz": 5.0, "peak_hz": 5.0, "length_s": 0.01}
# |a - b| / (a + b) is like the logarithm of a ratio, which not every SQLite has, but under 1.
_DISTANCE = " + ".join(
    f"abs({name} - :{name}) / ({name} + :{name} + {2 * slack})" for name, slack in _SLACKS.items()
)


class Neighbour(NamedTuple):
    """`distance` is from 0 to 1. `version` changes when the detection or its clip does."""

    row: dict[str, Any]
    distance: float
    version: tuple[int, int]


def nearest(
    connection: Connection, example: dict[str, Any], query: DetectionQuery
) -> tuple[list[Neighbour], int]:
    parameters = search.parameters_of(query) | {name: example.get(name) for name in _SLACKS}
    parameters |= {"id": example["id"], "length_s": example["end_s"] - example["start_s"]}
    filters = search.of_kind(query).strip()
    if query.since or query.until:
        filters += " AND time_ms >= :since_ms AND time_ms < :until_ms"
    if query.min_confidence:
        filters += " AND confidence >= :confidence"
    others = f"""FROM boxes {"CROSS JOIN detections USING (id)" if filters else ""}
        WHERE boxes.id != :id {filters}"""
    # Ties go to the oldest: each newer one would otherwise displace a row in the sorter.
    searched, text = connection.execute(
        f"""SELECT (SELECT count() {others}), json_group_array(json_array(distance, id, seq, bytes))
        FROM (SELECT id, {_DISTANCE} distance {others} ORDER BY distance, id LIMIT :limit)
        JOIN detections USING (id) LEFT JOIN clips USING (id)""",
        parameters,
    ).fetchone()
    found = sorted(json.loads(text))
    rows = search.several(connection, [id for _, id, _, _ in found])
    near = [
        Neighbour(rows[id], total / len(_SLACKS), (seq, size)) for total, id, seq, size in found
    ]
    return near, searched
