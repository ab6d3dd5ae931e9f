"""Which clips and recordings may never be removed."""

import json
from collections.abc import Collection
from sqlite3 import Connection
from typing import Literal

_IN_KEPT_PERIOD = """EXISTS (
    SELECT 1 FROM kept_periods p WHERE p.start_ms <= it.end_ms AND p.end_ms >= it.start_ms
    AND coalesce(p.stream, it.stream) = it.stream)"""
_IS_KEPT = {
    "recordings": _IN_KEPT_PERIOD,
    "clips": f"""({_IN_KEPT_PERIOD}
        OR (SELECT review FROM detections d WHERE d.id = it.id) != 'unreviewed')""",
}


def mark_one(connection: Connection, table: Literal["clips", "recordings"], id: int) -> None:
    connection.execute(
        f"UPDATE {table} AS it SET kept = NOT kept WHERE id = ? AND kept != {_IS_KEPT[table]}", [id]
    )


def mark_clips(connection: Connection, ids: Collection[int]) -> None:
    connection.execute(
        f"""UPDATE clips AS it SET kept = NOT kept
        WHERE id IN (SELECT value FROM json_each(?)) AND kept != {_IS_KEPT["clips"]}""",
        [json.dumps([*ids])],
    )


def mark_period(connection: Connection, start_ms: int, end_ms: int) -> None:
    for table, is_kept in _IS_KEPT.items():
        connection.execute(
            f"""UPDATE {table} AS it SET kept = NOT kept
            WHERE end_ms >= ? AND start_ms <= ? AND kept != {is_kept}""",
            [start_ms, end_ms],
        )
