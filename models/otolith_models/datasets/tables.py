"""One reader for labels tables, Raven selection tables and Audacity labels."""

import math
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from otolith_dsp.errors import OtolithError
from otolith_models.datasets.cells import (
    NO_LABEL,
    OWN_KEYS,
    REJECTED_LABEL,
    Numbers,
    Row,
    Sheet,
    read_sheet,
)
from otolith_models.datasets.labelled import Box

# For a table whose boxes are all of one kind, which nobody troubled to name.
UNNAMED_LABEL = "call"
_NO_VALUE = {"na", "n/a", "#n/a", "nan", "null", "none", "-"}
# A label or a file may really be called "none".
_TEXT_COLUMNS = {"file", "raven_file", "label", "review_label"}


class Entry(NamedTuple):
    """`file` is as written, or empty where the table names none.

    With no `box`, the label is the whole file's. With no label either, the file has no calls.
    """

    line: int
    file: str
    label: str
    group: str
    box: Box | None


class Table(NamedTuple):
    entries: list[Entry]
    problems: list[str]
    notes: list[str]
    is_detections: bool


def read_table(path: Path) -> Table:
    """A row that makes no sense is a problem, and a table that makes none is an OtolithError."""
    sheet = read_sheet(path)
    rows = _one_row_a_selection([_without_blanks(row) for row in sheet.rows])
    _check_columns(path, sheet, rows)
    numbers = Numbers(
        _cells(rows, "start_s", "end_s", "offset_s", "duration_s"),
        _cells(rows, "low_hz", "high_hz"),
    )
    others = {heading.lower() for heading in sheet.other_headings}
    table = Table([], [], [], others >= OWN_KEYS or "otolith model" in others)
    _settle_labels(rows, table.is_detections)
    is_timed = bool(_cells(rows, "start_s"))
    unnamed = UNNAMED_LABEL if is_timed and not _cells(rows, "label") else ""
    if unnamed:
        table.notes.append(
            f"Boxes in a table with no labels are called {unnamed!r}. Labels are read from a column"
            " such as Label, Annotation or Species."
        )
    names_files = bool(_cells(rows, "file", "raven_file"))
    for row in rows:
        try:
            if row.overflows:
                raise OtolithError("it has more cells than headings; quote any that hold a comma")
            file = row.cells.get("file") or row.cells.get("raven_file", "")
            box = _box(row.cells, numbers)
            label = _words(row.cells.get("label", unnamed if box else ""))
            if not file and (names_files or not box):
                raise OtolithError("it names no file" if names_files else "it has no times")
            if not label and (box or not is_timed):
                raise OtolithError("it has no label")
            group = _words(row.cells.get("group", "")).casefold()
            table.entries.append(Entry(row.line, file, label, group, box))
        except OtolithError as error:
            table.problems.append(f"Skipped line {row.line} of {path}: {error}")
    return table


def _settle_labels(rows: list[Row], is_detections: bool) -> None:
    """A person's review goes before the model's label, and the word for no label is none."""
    for _, cells, _ in rows:
        if cells.get("verdict", "").lower() == "rejected":
            cells["label"] = REJECTED_LABEL
        elif "review_label" in cells:
            cells["label"] = cells["review_label"]
        elif is_detections:
            cells.setdefault("label", NO_LABEL)
    if set(_cells(rows, "label")) == {NO_LABEL}:
        for row in rows:
            row.cells.pop("label", None)


def _check_columns(path: Path, sheet: Sheet, rows: list[Row]) -> None:
    files = _cells(rows, "file")
    if "start_s" not in sheet.columns:
        if "label" not in sheet.columns:
            raise OtolithError(f"{path}: no column is headed `label`")
        timed = [h for h in sheet.other_headings if re.match("(?i)start|begin|onset", h)]
        if "end_s" in sheet.columns or (timed and len(set(files)) < len(files)):
            raise OtolithError(f"{path}: give times in seconds, headed `start_s` and `end_s`")
    elif sheet.columns.isdisjoint({"end_s", "duration_s"}):
        raise OtolithError(f"{path}: it has start times, but no column is headed `end_s`")
    if not files and len(set(_cells(rows, "raven_file"))) > 1 and "offset_s" not in sheet.columns:
        raise OtolithError(
            f"{path}: its times run on across several files; add the measurement"
            " File Offset (s) in Raven and save it again"
        )


def _cells(rows: list[Row], *columns: str) -> list[str]:
    return [row.cells[column] for row in rows for column in columns if column in row.cells]


def _words(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).split())


def _without_blanks(row: Row) -> Row:
    cells = {c: v for c, v in row.cells.items() if c in _TEXT_COLUMNS or v.lower() not in _NO_VALUE}
    return row._replace(cells=cells)


def _one_row_a_selection(rows: list[Row]) -> list[Row]:
    """Raven repeats a selection for each view, and leaves blank what that view cannot measure."""
    merged: dict[object, Row] = {}
    for row in rows:
        key = [row.cells.get(c) for c in ("selection", "channel", "start_s", "file", "raven_file")]
        first = merged.setdefault(tuple(key) if key[0] else row.line, row)
        first.cells.update(row.cells | first.cells)
    return list(merged.values())


def _box(cells: dict[str, str], numbers: Numbers) -> Box | None:
    def number(column: str, default: float | None = None) -> float:
        if column in cells:
            return numbers.read(cells[column], column)
        if default is None:
            raise OtolithError(f"it has no {column}")
        return default

    if "start_s" not in cells and "end_s" not in cells:
        return None
    start_s = number("start_s")
    has_end = "end_s" in cells or "duration_s" not in cells
    end_s = number("end_s") if has_end else start_s + number("duration_s")
    if not 0 <= start_s <= end_s:
        raise OtolithError(f"it runs from {start_s:g} s to {end_s:g} s")
    if "offset_s" in cells:
        start_s, end_s = number("offset_s"), round(number("offset_s") + end_s - start_s, 9)
    # Audacity writes -1 for an edge that was not set, and Raven 0 for both in a waveform.
    low_hz, high_hz = max(0.0, number("low_hz", 0.0)), number("high_hz", 0.0)
    high_hz = high_hz if high_hz > 0 else math.inf
    if high_hz < low_hz:
        raise OtolithError(f"its band runs from {low_hz:g} Hz down to {high_hz:g} Hz")
    channel = number("channel", 1)
    if channel < 1 or channel % 1:
        raise OtolithError(f"its channel is {channel:g}, and channels count from 1")
    return Box(start_s, end_s, low_hz, high_hz, int(channel))
