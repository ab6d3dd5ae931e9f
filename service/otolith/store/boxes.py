"""The first step of a search by likeness: the detections nearest to one in band and length."""

from sqlite3 import Connection
from typing import Any

from otolith.store import search
from otolith.store.records import DetectionQuery

# How much each measure counts, and what is added to it so that a ratio of tiny values is no gulf.
MEASURES = {
    "low_hz": (1.0, 5.0),
    "high_hz": (1.0, 5.0),
    "peak_hz": (1.0, 5.0),
    "length_s": (1.0, 0.01),
}
# |a - b| / (a + b) is like a logarithm of the ratio, which not every SQLite has, but bounded.
_DISTANCE = " + ".join(
    f"{weight} * abs({name} - :{name}) / ({name} + :{name} + {2 * slack})"
    for name, (weight, slack) in MEASURES.items()
)


def nearest(
    connection: Connection, example: dict[str, Any], query: DetectionQuery
) -> tuple[list[dict[str, Any]], int]:
    """Each row has a `box_distance` from 0 to 1."""
    parameters = search.parameters_of(query) | {name: example.get(name) for name in MEASURES}
    parameters |= {"id": example["id"], "length_s": example["end_s"] - example["start_s"]}
    filters = search.of_kind(query).strip()
    if query.since or query.until:
        filters += " AND time_ms >= :since_ms AND time_ms < :until_ms"
    if query.min_confidence:
        filters += " AND confidence >= :confidence"
    others = f"""FROM boxes {"CROSS JOIN detections USING (id)" if filters else ""}
        WHERE boxes.id != :id {filters}"""
    (searched,) = connection.execute(f"SELECT count() {others}", parameters).fetchone()
    distances = dict(
        connection.execute(
            f"SELECT id, {_DISTANCE} distance {others} ORDER BY distance, id DESC LIMIT :limit",
            parameters,
        )
    )
    rows = search.several(connection, distances)
    whole = sum(weight for weight, _ in MEASURES.values())
    return [rows[id] | {"box_distance": each / whole} for id, each in distances.items()], searched
