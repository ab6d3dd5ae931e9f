"""What a station writes. All that is done to one Batch is stored together, or not at all."""

import json
from sqlite3 import Connection
from typing import Any, Literal, NamedTuple

from otolith.store import clips, keeping
from otolith.store.clips import Clip
from otolith.store.ledger import Ledger
from otolith.store.levels import minute_levels
from otolith.store.records import Claim, Message, span_fields, to_ms

_NEXT = "SELECT coalesce((SELECT seq FROM sqlite_sequence WHERE name = ?), 0) + 1"


class Stored(NamedTuple):
    """The latest stored version of a detection, and the claims of all its versions."""

    fields: dict[str, Any]
    claims: frozenset[Claim]


class Span(NamedTuple):
    """A stretch of one take. Storing one with the same `take` and `start_s` can only extend it."""

    take: str
    start_s: float
    end_s: float
    stream: str
    start_ms: int | None
    end_ms: int | None
    fields: dict[str, Any]


def unstored(kind: str, fields: dict[str, Any]) -> Message:
    claims = _claims(fields) if kind == "detection" else frozenset()
    return Message(None, json.dumps({"type": kind, **fields}), fields["stream"], claims)


def read_claims(text: str | None) -> frozenset[Claim]:
    return frozenset(Claim(*claim) for claim in json.loads(text)) if text else frozenset()


class Batch:
    """`messages` may be announced once the batch has ended without an error."""

    def __init__(self, connection: Connection) -> None:
        self.messages: list[Message] = []
        self.ledger = Ledger(connection)
        self._connection = connection
        self._execute = connection.execute
        self._seq: int = self._execute(_NEXT, ["messages"]).fetchone()[0] - 1

    def add_message(
        self, kind: str, fields: dict[str, Any], claims: frozenset[Claim] = frozenset()
    ) -> None:
        self._seq += 1
        text, stream = json.dumps({"type": kind, "seq": self._seq, **fields}), fields["stream"]
        self._execute(
            "INSERT INTO messages VALUES (?, ?, ?, ?, ?)",
            [self._seq, kind, stream, json.dumps([*claims]) if claims else None, text],
        )
        if kind != "update":
            self._execute("INSERT OR IGNORE INTO streams VALUES (?)", [stream])
        self.messages.append(Message(self._seq, text, stream, claims))

    def add_detection(self, fields: dict[str, Any]) -> Stored:
        (id,) = self._execute(_NEXT, ["detections"]).fetchone()
        now = Stored({**fields, "id": id}, _claims(fields))
        self.add_message("detection", *now)
        self._execute(
            """INSERT INTO detections (label, confidence, time_ms, seq, id, stream)
            VALUES (?, ?, ?, ?, ?, ?)""",
            [*_columns(fields), self._seq, id, fields["stream"]],
        )
        return now

    def revise_detection(self, earlier: Stored, fields: dict[str, Any]) -> Stored:
        """Sends an `update` if anything changed. A person's label stays."""
        fields = {**fields, "id": earlier.fields["id"]}
        if fields == earlier.fields:
            return earlier
        now = Stored(fields, earlier.claims | _claims(fields))
        self.add_message("update", *now)
        self._execute(
            """UPDATE detections SET label = iif(review IN ('confirmed', 'relabelled'), label, ?),
            confidence = ?, time_ms = ?, seq = ? WHERE id = ?""",
            [*_columns(fields), self._seq, fields["id"]],
        )
        return now

    def set_clip(self, fields: dict[str, Any], clip: Clip, *, final: bool = True) -> None:
        audio, id = clips.encode(clip, compress=final), fields["id"]
        start_ms = end_ms = None
        if fields["time"]:
            start_ms = to_ms(fields["time"]) + round(1000 * (clip.start_s - fields["start_s"]))
            end_ms = start_ms + round(1000 * len(clip.samples) / clip.rate_hz)
        self._execute("DELETE FROM clips WHERE id = ?", [id])
        self._execute(
            """INSERT INTO clips SELECT id, stream, label, ?, ?, ?, ?, 0
            FROM detections WHERE id = ?""",
            [clip.start_s, start_ms, end_ms, len(audio), id],
        )
        self._execute("INSERT INTO clip_audio VALUES (?, ?)", [id, audio])
        keeping.mark_one(self._connection, "clips", id)

    def add_span(self, table: Literal["effort", "levels"], span: Span) -> None:
        self._execute(
            f"""INSERT INTO {table} VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            end_s = excluded.end_s, end_ms = excluded.end_ms, fields = excluded.fields
            WHERE excluded.end_s > end_s""",
            [*span[:-1], json.dumps(span.fields, separators=(",", ":"))],
        )

    def add_levels(self, minute: Span) -> None:
        """Its message has no `seq`, since a copy among the messages would double its room."""
        self.add_span("levels", minute)
        _, start_s, end_s, stream, start_ms, end_ms, fields = minute
        row = span_fields(stream, start_s, end_s, start_ms, end_ms, json.dumps(fields))
        text = json.dumps({"type": "levels", **vars(minute_levels(row))})
        self.messages.append(Message(None, text, stream, is_levels=True))

    def end_effort_early(self, take: str, start_s: float, end_s: float, end_ms: int | None) -> None:
        """Take back the end of a period, on learning that the input had failed by then."""
        self._execute(
            "UPDATE effort SET end_s = ?, end_ms = ? WHERE take = ? AND start_s = ?",
            [end_s, end_ms, take, start_s],
        )

    def save_state(self, name: str, value: str | bytes) -> None:
        self._execute("INSERT OR REPLACE INTO state VALUES (?, ?)", [name, value])

    def stored(self, id: int) -> Stored:
        text, claims = self._execute(
            "SELECT text, claims FROM detections JOIN messages USING (seq) WHERE id = ?", [id]
        ).fetchone()
        fields = json.loads(text)
        del fields["type"], fields["seq"]
        return Stored(fields, read_claims(claims))


def _claims(fields: dict[str, Any]) -> frozenset[Claim]:
    return frozenset({Claim(fields["label"], fields["confidence"])})


def _columns(fields: dict[str, Any]) -> tuple[str, float, int | None]:
    time_ms = to_ms(fields["time"]) if fields["time"] else None
    return fields["label"] or "", fields["confidence"] or 0.0, time_ms
