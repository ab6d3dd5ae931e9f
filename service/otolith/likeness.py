"""More like this."""

from typing import Any

from otolith.store import DetectionQuery, Store

MOST_LIKE = 200


class Likeness:
    def __init__(self, store: Store) -> None:
        self._store = store

    def most_like(
        self, example: dict[str, Any], query: DetectionQuery
    ) -> tuple[list[dict[str, Any]], int]:
        rows, searched = self._store.nearest_boxes(example, query)
        for row in rows:
            row["likeness"] = round(1 - row.pop("box_distance"), 4)
        return rows, searched
