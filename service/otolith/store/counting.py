"""Counts by label over time, and how much of that time was listened to."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from sqlite3 import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otolith.store import search
from otolith.store.records import DetectionQuery, to_ms, to_text
from otolith.store.schema import HOUR_MS

MOST_INTERVALS = 120
_DAY_S = 86_400
# Each is at most 2.5 times the last, so a long enough range always has over 40 of one of them.
_INTERVALS_S = (
    *(unit * count for unit in (1, 60) for count in (1, 2, 5, 10, 15, 30)),
    *(3600 * hours for hours in (1, 2, 3, 6, 12)),
    *(_DAY_S * days for days in (1, 2, 4, 7, 14, 28, 56, 91, 182)),
    *(_DAY_S * 364 * years for years in (1, 2, 5, 10, 20, 50, 100)),
)
# Weeks begin on Monday, and 1970 began on a Thursday.
_MONDAY_MS = 4 * _DAY_S * 1000
_FIRST_MS, _LAST_MS = (to_ms(moment) for moment in (datetime.min, datetime.max))
# Grouping a row of `hourly_counts` costs about as much as scanning this many detections.
_DETECTIONS_AN_HOURLY_ROW = 5

Counts = dict[str, NDArray[np.int64]]


@dataclass(frozen=True)
class Timeline:
    """The first and last intervals count only what lies between `since` and `until`."""

    since: str
    until: str
    interval_s: int
    starts: list[str]
    counts: dict[str, list[int]]
    listened: list[float]
    untimed: dict[str, int]
    total: int


@dataclass(frozen=True)
class _Grid:
    since_ms: int
    until_ms: int
    origin_ms: int
    interval_ms: int

    @classmethod
    def over(cls, since_ms: int, until_ms: int, offset_ms: int) -> "_Grid":
        grids = (
            cls(since_ms, until_ms, since_ms - (since_ms + offset_ms - _MONDAY_MS) % step, step)
            for step in (1000 * seconds for seconds in _INTERVALS_S)
        )
        return next(grid for grid in grids if grid.count <= MOST_INTERVALS)

    @property
    def count(self) -> int:
        return max(1, -((self.origin_ms - self.until_ms) // self.interval_ms))

    @property
    def starts_ms(self) -> NDArray[np.int64]:
        return self.origin_ms + self.interval_ms * np.arange(self.count)


def timeline(connection: Connection, query: DetectionQuery, utc_offset_min: int) -> Timeline:
    """Call it in a transaction, so that all its parts are of one moment."""
    parameters = search.parameters_of(query)
    grid = _Grid.over(*_range_ms(connection, query, parameters), 60_000 * utc_offset_min)
    parameters |= vars(grid)
    counts: Counts = defaultdict(lambda: np.zeros(grid.count, np.int64))
    untimed: dict[str, int] = {}
    for since_ms, until_ms in _add_whole_hours(connection, query, parameters, grid, counts):
        part = {"since_ms": since_ms, "until_ms": until_ms}
        _add_scan(connection, query, parameters | part, grid, counts)
    if not query.since and not query.until:
        untimed = _untimed(connection, query, parameters, counts)
    timed = {label: row.tolist() for label, row in sorted(counts.items()) if row.any()}
    return Timeline(
        since=to_text(grid.since_ms),
        until=to_text(grid.until_ms),
        interval_s=grid.interval_ms // 1000,
        starts=[to_text(max(start_ms, _FIRST_MS)) for start_ms in grid.starts_ms.tolist()],
        counts=timed,
        listened=_listened(connection, query, parameters, grid),
        untimed=untimed,
        total=sum(map(sum, timed.values())) + sum(untimed.values()),
    )


def _range_ms(
    connection: Connection, query: DetectionQuery, parameters: dict[str, Any]
) -> tuple[int, int]:
    """An end that is not given is that of the streams' effort and detections, or else now."""
    streams = search.among("stream", "streams", query.streams)
    first_ms, end_ms = connection.execute(
        f"""SELECT min(first_ms), max(end_ms) FROM (
            SELECT min(first_ms) first_ms, max(last_ms) + 1 end_ms FROM blocks WHERE 1 {streams}
            UNION ALL SELECT min(start_ms), max(end_ms) FROM effort WHERE 1 {streams})""",
        parameters,
    ).fetchone()
    if first_ms is None:
        end_ms = to_ms(query.until or datetime.now(UTC))
        first_ms = end_ms - HOUR_MS
    since_ms = to_ms(query.since) if query.since else first_ms
    until_ms = to_ms(query.until) if query.until else max(end_ms, since_ms)
    return max(min(since_ms, until_ms), _FIRST_MS), min(until_ms, _LAST_MS)


def _add_whole_hours(
    connection: Connection,
    query: DetectionQuery,
    parameters: dict[str, Any],
    grid: _Grid,
    counts: Counts,
) -> list[tuple[int, int]]:
    """Count from the hourly summary where it can serve, and give the ranges that are left."""
    # The summary's hours are rounded towards 1970, so its hour 0 is twice as long.
    first, end = max(1, -(-grid.since_ms // HOUR_MS)), grid.until_ms // HOUR_MS
    whole = [(grid.since_ms, grid.until_ms)]
    if query.min_confidence or grid.origin_ms % HOUR_MS or grid.interval_ms % HOUR_MS:
        return whole
    hours = f"FROM hourly_counts WHERE hour >= {first} AND hour < {end}"
    rows, detections = connection.execute(f"SELECT count(), total(count) {hours}").fetchone()
    if rows * _DETECTIONS_AN_HOURLY_ROW >= detections:
        return whole
    (text,) = connection.execute(
        f"""SELECT json_group_array(json_array(label, place, count)) FROM (
            SELECT label, (hour * {HOUR_MS} - :origin_ms) / :interval_ms place, sum(count) count
            {hours} {search.of_kind(query)} GROUP BY 1, 2)""",
        parameters,
    ).fetchone()
    for label, place, count in json.loads(text):
        counts[label][place] += count
    return [(grid.since_ms, first * HOUR_MS), (end * HOUR_MS, grid.until_ms)]


def _add_scan(
    connection: Connection,
    query: DetectionQuery,
    parameters: dict[str, Any],
    grid: _Grid,
    counts: Counts,
) -> None:
    """Each detection becomes one ASCII character, its interval's number: GROUP BY would sort."""
    places = "group_concat(char((d.time_ms - :origin_ms) / :interval_ms + 1), '')"
    wanted = "d.confidence >= :confidence AND d.time_ms >= :since_ms AND d.time_ms < :until_ms"
    statement = f"""
        SELECT label, group_concat((
            SELECT {places} FROM detections d INDEXED BY detections_by_block
            WHERE {search.IN_BLOCK} AND {wanted}
        ), '') FROM blocks b WHERE top_confidence >= :confidence
        AND last_ms >= :since_ms AND first_ms < :until_ms {search.of_kind(query)} GROUP BY label"""
    if search.are_few(connection, parameters["since_ms"], parameters["until_ms"]):
        statement = f"""SELECT label, {places} FROM detections d INDEXED BY detections_by_time
            WHERE {wanted} {search.of_kind(query)} GROUP BY label"""
    for label, text in connection.execute(statement, parameters):
        numbers = np.frombuffer((text or "").encode(), np.uint8)
        counts[label] += np.bincount(numbers, minlength=grid.count + 1)[1:]


def _untimed(
    connection: Connection, query: DetectionQuery, parameters: dict[str, Any], timed: Counts
) -> dict[str, int]:
    """What is left of each label when the timed ones are taken away."""
    statement = "SELECT label, detections FROM labels b WHERE 1"
    if query.streams or query.reviews or query.min_confidence:
        statement = f"""SELECT label, sum((
            SELECT count() FROM detections d INDEXED BY detections_by_block
            WHERE {search.IN_BLOCK} AND d.confidence >= :confidence
        )) FROM blocks b WHERE 1"""
    rows = connection.execute(f"{statement} {search.of_kind(query)} GROUP BY label", parameters)
    return {label: left for label, count in rows if (left := count - int(timed[label].sum()))}


def _listened(
    connection: Connection, query: DetectionQuery, parameters: dict[str, Any], grid: _Grid
) -> list[float]:
    """The mean over the chosen streams, or over all that listened at some time in the range."""
    rows = connection.execute(
        f"""SELECT group_concat(start_ms || ',' || end_ms) FROM effort
        WHERE start_ms < :until_ms AND end_ms > :since_ms
        {search.among("stream", "streams", query.streams)} GROUP BY stream""",
        parameters,
    ).fetchall()
    edges_ms = np.append(grid.starts_ms, grid.until_ms).clip(grid.since_ms)
    heard_ms = np.zeros(len(edges_ms))
    for (text,) in rows:
        starts, ends = np.array(sorted(np.reshape(json.loads(f"[{text}]"), (-1, 2)).tolist())).T
        # Periods overlap where the clock was set back, and that time counts once.
        ends = np.maximum.accumulate(ends)
        starts[1:] = np.maximum(starts[1:], ends[:-1])
        after = np.cumsum(ends - starts)
        sums = np.column_stack([after - (ends - starts), after])
        heard_ms += np.interp(edges_ms, np.column_stack([starts, ends]).ravel(), sums.ravel())
    possible_ms = np.diff(edges_ms) * (len(query.streams) or len(rows))
    shares: list[float] = (np.diff(heard_ms) / possible_ms.clip(1)).round(6).tolist()
    return shares
