"""Keeps the results of finished tasks, so that an interrupted batch need not search them again."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from otolith.batch.searching import Report
from otolith.batch.sinks import Found
from otolith.batch.tasks import Task
from otolith.detection import FIELDS, Detection
from otolith.pipeline import Settings
from otolith_dsp.errors import OtolithError

# "Otol", so that a file of the user's with the journal's name is never taken for one.
_APPLICATION_ID = 0x4F746F6C


def fingerprint(tasks: Sequence[Task], settings: Settings, destinations: object) -> str:
    """Changes with anything that could change a result, or where it goes."""
    models = [each and each.name for each in (settings.model, settings.window_model)]
    rest = replace(settings, model=None, window_model=None)
    about = (version("otolith"), FIELDS, models, rest, destinations)
    digest = hashlib.sha256(ascii(about).encode())
    seen: set[tuple[int, int]] = set()
    for task in tasks:
        cuts = [(leg.run, leg.first, leg.end, leg.audio.rate_hz) for leg in task.legs]
        digest.update(ascii((cuts, task.stays_here)).encode())
        # Legs reach far into one another, and each piece counts once.
        pieces = {(leg.run, each.run_frame): each for leg in task.legs for each in leg.audio.pieces}
        for place, piece in pieces.items():
            if place in seen:
                continue
            seen.add(place)
            digest.update(ascii(piece).encode())
            with suppress(OSError):
                status = Path(piece.file).stat()
                digest.update(f"{status.st_size} {status.st_mtime_ns}".encode())
    return digest.hexdigest()


class Journal:
    """A SQLite file, locked while it is open. A task is in it whole or not at all."""

    def __init__(self, path: Path) -> None:
        self._path, self._batch = path, ""
        self._leaves_files, self._is_finished = True, False
        self.done: frozenset[int] = frozenset()
        with self._faults():
            self._database = sqlite3.connect(path, timeout=0)
            try:
                self._open()
            except BaseException:
                self._database.close()
                raise

    def _open(self) -> None:
        execute = self._database.execute
        execute("PRAGMA locking_mode = EXCLUSIVE")
        execute("BEGIN EXCLUSIVE")
        is_ours = execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID
        if not is_ours and execute("SELECT 1 FROM sqlite_master").fetchone():
            raise OtolithError(f"{self._path} is in the way of the record of progress; move it")
        execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        execute("CREATE TABLE IF NOT EXISTS batches (batch TEXT PRIMARY KEY)")
        execute("CREATE TABLE IF NOT EXISTS reports (batch TEXT, task INTEGER, report TEXT)")
        execute("CREATE INDEX IF NOT EXISTS by_task ON reports (batch, task)")
        self._database.commit()

    def batches(self) -> list[str]:
        """The fingerprints of those that were begun and not finished."""
        with self._faults():
            return [batch for (batch,) in self._database.execute("SELECT batch FROM batches")]

    def forget(self) -> None:
        with self._faults(), self._database:
            self._database.execute("DELETE FROM batches")
            self._database.execute("DELETE FROM reports")

    def begin(self, batch: str, *, leaves_files: bool) -> None:
        """A batch that `leaves_files` is remembered even if it finishes no task."""
        self._batch, self._leaves_files = batch, leaves_files
        with self._faults(), self._database as database:
            database.execute("INSERT OR IGNORE INTO batches VALUES (?)", (batch,))
            rows = database.execute("SELECT DISTINCT task FROM reports WHERE batch = ?", (batch,))
            self.done = frozenset(task for (task,) in rows)

    def read(self, task: int) -> Iterator[Report]:
        query = "SELECT report FROM reports WHERE batch = ? AND task = ? ORDER BY rowid"
        with self._faults():
            for (text,) in self._database.execute(query, (self._batch, task)):
                saved = json.loads(text)
                report = Report(**saved)
                report.heard_s = [(start_s, end_s) for start_s, end_s in report.heard_s]
                report.found = [
                    Found(Detection(**dict(zip(FIELDS, values, strict=True))), stream_s)
                    for stream_s, *values in saved["found"]
                ]
                yield report

    def add(self, task: int, report: Report) -> None:
        found = [
            (each.stream_s, *(getattr(each.detection, name) for name in FIELDS))
            for each in report.found
        ]
        text = json.dumps(vars(report) | {"found": found})
        with self._faults():
            self._database.execute(
                "INSERT INTO reports VALUES (?, ?, ?)", (self._batch, task, text)
            )

    def end_task(self, *, is_kept: bool) -> None:
        with self._faults():
            (self._database.commit if is_kept else self._database.rollback)()

    def finish(self) -> None:
        self._is_finished = True

    def close(self) -> None:
        """The file stays only if the next run has something to learn from it."""
        with self._faults():
            self._database.rollback()
            table = "batches" if self._leaves_files else "reports"
            has_news = self._database.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone()
            is_needless = self._is_finished or not has_news
            self._database.close()
        if is_needless:
            self._path.unlink(missing_ok=True)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                cause = "another otolith detect is writing the same output"
            elif type(error) is sqlite3.DatabaseError:
                cause = "this record of progress is damaged, or is some other file; move it away"
            else:
                cause = f"cannot record progress here: {error}"
            raise OtolithError(f"{self._path}: {cause}") from error
