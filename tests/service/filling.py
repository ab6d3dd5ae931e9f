"""Fills a store with made-up detections by SQL, through its own triggers and indexes."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from otolith.store import search

FIRST_TIME = datetime(2026, 1, 1, tzinfo=UTC)
STEP_S = 3
_FIELDS = (
    '{"type": "detection", "seq": %d, "id": %d, "stream": "%s", "file": null, "channel": 1,'
    ' "start_s": 1.0225, "end_s": 1.17475, "time": %s, "time_source": "clock", "low_hz": 2988.8,'
    ' "high_hz": 3015.6, "peak_hz": 3000.0, "snr_db": 32.4, "clipped": false, "click_count": null,'
    ' "click_interval_s": null, "label": "%s", "confidence": %.5f, "scores": {"baleen_whale": 0.01,'
    ' "fish": 0.01, "impulse": 0.01, "snapping_shrimp": 0.95, "sonar": 0.01}, "model": "made-up"}'
)


def fill(folder, count, rare=100_003, step_s=STEP_S):
    """Mostly shrimp. One in `rare` is a whale, and as few are on the stream `spare`.

    Times rise with the ids, but for a late one in 997, and one in 101 that is not known.
    """
    with closing(sqlite3.connect(folder / "otolith.db")) as connection:
        connection.executescript(
            f"""PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; PRAGMA cache_size = -200000;
            BEGIN;
            INSERT INTO detections
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
            SELECT i, i,
                CASE WHEN i % {rare} = 7 THEN 'spare' WHEN i % 3 THEN 'north' ELSE 'south' END,
                CASE WHEN i % {rare} = 0 THEN 'baleen_whale' WHEN i % 7 = 0 THEN 'fish'
                    WHEN i % 11 = 0 THEN 'unknown' WHEN i % 53 = 0 THEN 'toothed_whale'
                    WHEN i % 211 = 0 THEN 'impulse' WHEN i % 1009 = 0 THEN 'sonar'
                    ELSE 'snapping_shrimp' END,
                i * 2654435761 % 10007 % 10000 / 10000.0,
                iif(i % 101, {int(FIRST_TIME.timestamp()) * 1000}
                    + {1000 * step_s} * (i - iif(i % 997, 0, 500)), NULL),
                CASE i % 4999 WHEN 1 THEN 'confirmed' WHEN 2 THEN 'rejected' ELSE 'unreviewed' END,
                iif(i % 4999 IN (1, 2), 0, NULL)
            FROM n;
            INSERT INTO messages SELECT id, 'detection', stream, NULL, printf('{_FIELDS}', id, id,
                stream, json_quote(strftime('%Y-%m-%dT%H:%M:%fZ', time_ms / 1000, 'unixepoch')),
                label, confidence) FROM detections;
            INSERT OR IGNORE INTO streams SELECT DISTINCT stream FROM blocks;
            COMMIT;"""
        )


def assert_two_pages(store, query, few, wanted):
    """The query's first pages hold the `wanted` ids, whichever index `few` makes it use."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "FEW_DETECTIONS", few)
        found, cursor = store.detections(query)
        assert (cursor is not None) == (len(wanted) > query.limit)
        if cursor:
            found += store.detections(replace(query, cursor=cursor)).detections
    assert [row["id"] for row in found] == wanted[: 2 * query.limit]
