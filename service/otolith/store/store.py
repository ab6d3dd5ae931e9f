"""The one door to a data folder."""

import json
import os
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self, Unpack

from otolith.store import boxes, clips, counting, keeping, ledger, reviews, search
from otolith.store.batch import Batch, Span, read_claims
from otolith.store.budgets import Budgets, trim_clips
from otolith.store.database import Database, ReadOnlyDatabase, free_bytes
from otolith.store.levels import minute_levels
from otolith.store.recordings import Recordings
from otolith.store.records import (
    LARGEST_INTEGER,
    DetectionQuery,
    EffortPeriod,
    KeptPeriod,
    Message,
    MinuteLevels,
    NotFoundError,
    Page,
    Recording,
    ReviewState,
    SpanQuery,
    StorageError,
    Usage,
    Verdict,
    span_fields,
    to_ms,
    to_range_ms,
    to_text,
)
from otolith.store.soundscape import Soundscape, overview
from otolith_dsp.errors import OtolithError

# Every clip that is stored is compared with each of them.
MOST_KEPT_PERIODS = 10_000
# With less, storing would stop again at the next clip.
_ROOM_TO_RESUME_BYTES = 1 << 19
# About a megabyte of Python objects.
_ROWS_AT_ONCE = 500
_KEEPS_CLIPS = "keeps_every_clip"
_SPAN_COLUMNS = "id, stream, start_s, end_s, start_ms, end_ms, fields"
_RECORDING_COLUMNS = """id, stream, path, start_ms, end_ms, start_s, rate_hz, first_channel,
    channel_count, bytes, finished, kept"""


class Store:
    """Thread-safe; reads never wait for the writer. Every method may block on the disk.

    A folder in use, or a foreign, damaged or newer database, raises OtolithError. A write that
    the disk refuses raises StorageError, and a bad argument a plain OtolithError.
    `uid` is a random identity that lasts as long as the folder. With `read_only`, a folder
    may be read while its station runs, and every write raises StorageError.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        clip_budget_bytes: int | None = None,
        recording_budget_bytes: int | None = None,
        read_only: bool = False,
    ) -> None:
        self.folder = Path(folder).absolute()
        self.records_audio = recording_budget_bytes != 0
        self._database = (ReadOnlyDatabase if read_only else Database)(self.folder)
        self._budgets = Budgets(clip_budget_bytes, recording_budget_bytes)
        self.recording_files = Recordings(self._database, self._budgets)
        try:
            self.uid = self.load_state("uid") or secrets.token_hex(16)
            if read_only:
                return
            with suppress(StorageError):
                self._save_uid()
            with suppress(OSError):  # `tidy` tries again, and says why it cannot
                self.recording_files.repair()
            if self.load_state(_KEEPS_CLIPS):
                self._budgets.keep_every_clip()
            self._budgets.follow(self.usage())
        except BaseException:
            self.close()
            raise

    def detections(self, query: DetectionQuery) -> Page:
        with self._database.reading() as connection:
            return search.page(connection, query)

    def all_detections(self, query: DetectionQuery) -> Iterator[dict[str, Any]]:
        """Whatever its `limit`. No transaction is held between pages, so take your time."""
        while True:
            rows, cursor = self.detections(replace(query, limit=_ROWS_AT_ONCE))
            yield from rows
            if cursor is None:
                return
            query = replace(query, cursor=cursor)

    def nearest_boxes(
        self, example: dict[str, Any], query: DetectionQuery
    ) -> tuple[list[boxes.Neighbour], int]:
        """Detections with a clip, nearest in band and length first, and how many were compared."""
        with self._database.reading() as connection:
            return boxes.nearest(connection, example, query)

    def timeline(
        self, query: DetectionQuery, utc_offset_min: int = 0, unsaved: Iterable[Span] = ()
    ) -> counting.Timeline:
        """`unsaved` is the effort that is still going on."""
        with self._database.reading() as connection:
            return counting.timeline(connection, query, utc_offset_min, unsaved)

    def clip(self, id: int) -> clips.Clip | None:
        rows = self._read(
            "SELECT audio, start_s FROM clips JOIN clip_audio USING (id) WHERE id = ?", _bounded(id)
        )
        return clips.decode(*rows[0]) if rows else None

    def detection(self, id: int) -> dict[str, Any] | None:
        with self._database.reading() as connection:
            return search.one(connection, id)

    def clip_wav(self, id: int) -> bytes | None:
        rows = self._read("SELECT audio FROM clip_audio WHERE id = ?", _bounded(id))
        return clips.to_wav(rows[0][0]) if rows else None

    def labels(self) -> list[str]:
        """Every label that a stored detection has had, people's included."""
        return [label for (label,) in self._read("SELECT label FROM labels WHERE label != ''")]

    def streams(self) -> list[str]:
        """Every stream that has a stored message."""
        return [stream for (stream,) in self._read("SELECT stream FROM streams")]

    def unzoned_streams(self) -> list[str]:
        """Those with times of no known zone, which filters and counts take at face value."""
        with self._database.reading() as connection:
            return ledger.unzoned_streams(connection)

    def files(self, streams: Collection[str] = ()) -> list[ledger.StoredFile]:
        """Every recording in the order in which it was stored, sounds or none."""
        with self._database.reading() as connection:
            return ledger.files(connection, streams)

    def set_review(
        self, id: int, verdict: Verdict, label: str | None = None
    ) -> dict[str, Any] | None:
        """The detection as it now is, or None if there is none. Only `relabelled` takes a label."""
        if (verdict == "relabelled") != bool(label):
            raise OtolithError("a label goes with the verdict 'relabelled', and with no other")
        return self._review(id, verdict, label)

    def clear_review(self, id: int) -> dict[str, Any] | None:
        return self._review(id, "unreviewed", None)

    def review(
        self, ids: Collection[int], verdict: ReviewState | None, label: str | None = None
    ) -> list[dict[str, Any]]:
        """All of them, or none. A `label` confirms where it is the model's, and else relabels."""
        with self._database.writing() as connection:
            return reviews.apply(connection, ids, verdict, label)

    def effort(self, **query: Unpack[SpanQuery]) -> tuple[list[EffortPeriod], int | None]:
        """A page of the periods that touch the range, oldest first, and the next cursor."""
        rows, more = self._spans("effort", _SPAN_COLUMNS, **query)
        return [EffortPeriod(**span_fields(*row[1:])) for row in rows], more

    def levels(self, **query: Unpack[SpanQuery]) -> tuple[list[MinuteLevels], int | None]:
        rows, more = self._spans("levels", _SPAN_COLUMNS, **query)
        return [minute_levels(span_fields(*row[1:])) for row in rows], more

    def soundscape(
        self, stream: str | None, channel: int, since: datetime | None, until: datetime | None
    ) -> Soundscape:
        """With no `stream`, that whose levels were stored last."""
        with self._database.reading() as connection:
            return overview(connection, stream, channel, since, until)

    def recordings(self, **query: Unpack[SpanQuery]) -> tuple[list[Recording], int | None]:
        rows, more = self._spans("recordings", _RECORDING_COLUMNS, **query)
        return [_recording(row) for row in rows], more

    def recording(self, id: int) -> Recording | None:
        """Its file is `folder / path`."""
        rows = self._read(f"SELECT {_RECORDING_COLUMNS} FROM recordings WHERE id = ?", _bounded(id))
        return _recording(rows[0]) if rows else None

    def keep(
        self, start: datetime, end: datetime, *, stream: str | None = None, note: str = ""
    ) -> KeptPeriod:
        """The period may lie in the future."""
        start_ms, end_ms = to_ms(start), to_ms(end)
        if end_ms <= start_ms:
            raise OtolithError("a period to keep must end after it starts")
        try:
            times = to_text(start_ms), to_text(end_ms)
        except OverflowError:
            raise OtolithError("a period to keep must lie in the years 1 to 9999") from None
        with self.recording_files.pause_removals(), self._database.writing() as connection:
            if connection.execute("SELECT count() FROM kept_periods").fetchone()[0] >= (
                MOST_KEPT_PERIODS
            ):
                raise OtolithError(f"a store holds at most {MOST_KEPT_PERIODS} periods to keep")
            [(id,)] = connection.execute(
                "INSERT INTO kept_periods VALUES (NULL, ?, ?, ?, ?) RETURNING id",
                [stream, start_ms, end_ms, note],
            )
            keeping.mark_period(connection, start_ms, end_ms)
        return KeptPeriod(id, stream, *times, note)

    def keep_every_clip(self) -> None:
        """From the next opening on, the default budget for clips is all the room there is."""
        self.save_state(_KEEPS_CLIPS, "yes")

    def kept_periods(self) -> list[KeptPeriod]:
        return [
            KeptPeriod(id, stream, to_text(start_ms), to_text(end_ms), note)
            for id, stream, start_ms, end_ms, note in self._read("SELECT * FROM kept_periods")
        ]

    def remove_kept_period(self, id: int) -> bool:
        with self._database.writing() as connection:
            removed = connection.execute(
                "DELETE FROM kept_periods WHERE id = ? RETURNING start_ms, end_ms", [_bounded(id)]
            ).fetchall()
            for start_ms, end_ms in removed:
                keeping.mark_period(connection, start_ms, end_ms)
        return bool(removed)

    def usage(self) -> Usage:
        [(clip, kept_clip, recording, kept_recording, database)] = self._read(
            """SELECT * FROM (SELECT total(clip_bytes), total(kept_bytes) FROM labels),
            (SELECT total(bytes), total(bytes * kept) FROM recordings),
            (SELECT (page_count - freelist_count) * page_size
                FROM pragma_page_count, pragma_freelist_count, pragma_page_size)"""
        )
        return Usage(
            clip_bytes=int(clip),
            kept_clip_bytes=int(kept_clip),
            clip_budget_bytes=self._budgets.clip_bytes,
            recording_bytes=int(recording),
            kept_recording_bytes=int(kept_recording),
            recording_budget_bytes=self._budgets.recording_bytes,
            database_bytes=int(database - clip),
            free_bytes=free_bytes(self.folder),
        )

    def load_state(self, name: str) -> str | None:
        rows = self._read("SELECT value FROM state WHERE name = ?", name)
        return rows[0][0] if rows else None

    def save_state(self, name: str, text: str) -> None:
        with self._database.writing() as connection:
            Batch(connection).save_state(name, text)

    def messages_after(self, seq: int, limit: int) -> list[Message]:
        # As one text, for the reason given in search.py.
        [(rows,)] = self._read(
            """SELECT json_group_array(json_array(seq, text, stream, claims))
            FROM (SELECT * FROM messages WHERE seq > ? ORDER BY seq LIMIT ?)""",
            seq,
            limit,
        )
        return [
            Message(number, text, stream, read_claims(claims))
            for number, text, stream, claims in sorted(json.loads(rows))
        ]

    def last_seq(self) -> int:
        [(seq,)] = self._read("SELECT max(seq) FROM messages")
        return seq or 0

    def key_for(self, piece: ledger.StoredPiece, *, may_be_twin: bool) -> str | None:
        with self._database.reading() as connection:
            return ledger.key_for(connection, piece, may_be_twin=may_be_twin)

    def piece_at(self, key: str, start_s: float) -> ledger.StoredPiece | None:
        with self._database.reading() as connection:
            return ledger.piece_at(connection, key, start_s)

    def has_replayed(self, fingerprint: str) -> bool:
        """Whether the whole file was stored under schema 1 or 2, which had no pieces."""
        return bool(self._read("SELECT 1 FROM replayed_files WHERE fingerprint = ?", fingerprint))

    def replayed_s(self, key: str, start_s: float) -> float:
        """How far an earlier replay of a recording went from `start_s` without a break."""
        [(end_s,)] = self._read(
            "SELECT total(end_s) FROM effort WHERE take = ? AND start_s = ?", key, start_s
        )
        return float(end_s)

    @contextmanager
    def batch(self, *, trim: bool = True) -> Iterator[Batch]:
        """One transaction and one sync, for however much is written."""
        with self._database.writing() as connection:
            yield Batch(connection)
            if trim:
                trim_clips(connection, self._budgets.clip_bytes)

    def check_room(self) -> None:
        """Raises StorageError unless the store can take a clip's worth again."""
        if (free := free_bytes(self.folder)) < _ROOM_TO_RESUME_BYTES:
            raise StorageError(f"the disk of {self.folder} is full ({free // 1000} kB free)")
        # Free space says nothing of quotas, limits on a file's size, or a failing card.
        with self._database.writing() as connection:
            Batch(connection).save_state("probe", bytes(_ROOM_TO_RESUME_BYTES // 4))
        with self._database.writing() as connection:
            connection.execute("DELETE FROM state WHERE name = 'probe'")
        self._save_uid()
        self._budgets.follow(self.usage())

    def tidy(self) -> Usage:
        """Repair, meet the budgets and give space back. It writes only if there is a need."""
        usage = self.usage()
        self._budgets.follow(usage)
        owed = self._budgets.owed_bytes(usage)
        try:
            self.recording_files.repair()
            owed -= self.recording_files.trim(owed)
        except OSError as error:
            raise StorageError(f"{error.filename or self.folder}: {error.strerror}") from error
        if owed > 0 or usage.clip_bytes > self._budgets.clip_bytes:
            with self._database.writing() as connection:
                trim_clips(connection, min(self._budgets.clip_bytes, usage.clip_bytes - owed))
        self._database.give_back_space()
        return replace(
            usage,
            clip_budget_bytes=self._budgets.clip_bytes,
            recording_budget_bytes=self._budgets.recording_bytes,
        )

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _read(self, statement: str, *parameters: object) -> list[Any]:
        with self._database.reading() as connection:
            return connection.execute(statement, parameters).fetchall()

    def _save_uid(self) -> None:
        with self._database.writing() as connection:
            connection.execute("INSERT OR IGNORE INTO state VALUES ('uid', ?)", [self.uid])

    def _review(self, id: int, state: ReviewState, label: str | None) -> dict[str, Any] | None:
        try:
            return self.review([id], state, label)[0]
        except NotFoundError:
            return None

    def _spans(
        self,
        table: str,
        columns: str,
        streams: Collection[str] = (),
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 1000,
        cursor: int | None = None,
    ) -> tuple[list[Any], int | None]:
        since_ms, until_ms = to_range_ms(since, until)
        in_time = "AND start_ms < :until_ms AND end_ms > :since_ms" if since or until else ""
        with self._database.reading() as connection:
            rows = connection.execute(
                f"""SELECT {columns} FROM {table} WHERE id IN (
                    SELECT id FROM {table} WHERE {"+" if in_time else ""}id > :cursor {in_time}
                    {search.among("stream", "streams", streams)} ORDER BY {"+" if in_time else ""}id
                    LIMIT :limit + 1
                ) ORDER BY id""",
                {
                    "cursor": _bounded(cursor or 0),
                    "since_ms": since_ms,
                    "until_ms": until_ms,
                    "streams": json.dumps([*streams]),
                    "limit": limit,
                },
            ).fetchall()
        return rows[:limit], rows[limit - 1][0] if len(rows) > limit else None


def _bounded(number: int) -> int:
    return min(max(number, 0), LARGEST_INTEGER)


def _recording(row: tuple[Any, ...]) -> Recording:
    id, stream, path, start_ms, end_ms, start_s, rate_hz, first, count, size, finished, kept = row
    times = to_text(start_ms), to_text(end_ms)
    flags = bool(finished), bool(kept)
    return Recording(id, stream, path, *times, start_s, rate_hz, first, count, size, *flags)
