"""People's verdicts. A review fixes the label, which no later answer of the model changes."""

import json
import time
from collections.abc import Collection
from sqlite3 import Connection
from typing import Any

from otolith.store import keeping, search
from otolith.store.records import NotFoundError, ReviewState
from otolith_dsp.errors import OtolithError


def apply(
    connection: Connection, ids: Collection[int], verdict: ReviewState | None, label: str | None
) -> list[dict[str, Any]]:
    """The detections as they then are, each once, in the order of `ids`."""
    rows = search.several(connection, ids)
    reviewed_ms = None if verdict == "unreviewed" else time.time_ns() // 10**6
    changes = []
    for id in dict.fromkeys(ids):
        if id not in rows:
            raise NotFoundError(f"there is no detection {id}")
        models_label, state = rows[id]["label"], verdict
        if label is not None:
            state = "confirmed" if label == models_label else "relabelled"
        if verdict == "confirmed" and state != verdict:
            raise OtolithError(
                f"only the model's label, {models_label!r}, can be confirmed for detection {id}"
            )
        changes.append([id, state, label or models_label or ""])
    # In one statement: detections wait for this write, and a busy station delays each step of it.
    connection.execute(
        """UPDATE detections SET reviewed_ms = ?, review = json_extract(change.value, '$[1]'),
        label = json_extract(change.value, '$[2]')
        FROM json_each(?) change WHERE detections.id = json_extract(change.value, '$[0]')""",
        [reviewed_ms, json.dumps(changes, ensure_ascii=False)],
    )
    keeping.mark_clips(connection, ids)
    rows = search.several(connection, ids)
    return [rows[id] for id in dict.fromkeys(ids)]
