"""Raven selection tables and Audacity labels. Both see many files as one sound, end to end."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from pathlib import Path

from otolith.tables.rows import (
    DetectionFormat,
    Format,
    Row,
    RowWriter,
    Writable,
    final_label,
    row_writer,
)
from otolith_models.datasets.cells import as_text

_RAVEN_HEADINGS = (
    "Selection",
    "View",
    "Channel",
    "Begin Time (s)",
    "End Time (s)",
    "Low Freq (Hz)",
    "High Freq (Hz)",
    "Begin Path",
    "Begin File",
    "File Offset (s)",
    "Annotation",
)
# None has the name of a measurement of Raven's, which it would compute afresh.
_RAVEN_EXTRAS = {
    "confidence": "Confidence",
    "time": "Detection Time",
    "snr_db": "Detection SNR (dB)",
    "spl_db": "Detection SPL (dB)",
    "peak_db": "Detection Peak (dB)",
    "sel_db": "Detection SEL (dB)",
    "level_unit": "Level Unit",
    "model": "Otolith Model",
}
_RAVEN_STORED_EXTRAS = {
    "id": "Detection ID",
    "stream": "Stream",
    "label": "Model Label",
    "review_verdict": "Review",
}
_BREAKS = re.compile(r"[\t-\r\x1c-\x1e\x85\u2028\u2029]")


class FileSequence:
    """Where each file begins when all are played one after another, silent ones too."""

    def __init__(self, files: Iterable[str]) -> None:
        self.files = list(dict.fromkeys(files))
        self._name_counts = Counter(Path(file).name for file in self.files)
        self._starts_s: dict[str | None, float] = {}
        self._end_s = 0.0

    def append(self, file: str, duration_s: float) -> None:
        """In order, and before any row of a later file. A file keeps its first place."""
        if file not in self._starts_s:
            self._starts_s[file] = self._end_s
            self._end_s += duration_s

    def times_s(self, row: Row) -> tuple[float, float]:
        """A row with no file keeps the seconds of its stream."""
        start_s = self._starts_s.get(row["file"], self._end_s) if row["file"] else 0.0
        return start_s + row["start_s"], start_s + row["end_s"]

    def short_name(self, file: str) -> str:
        name = Path(file).name
        return name if self._name_counts[name] == 1 else _full_path(file)


def table_writer(
    out: Writable, table_format: DetectionFormat, fields: Sequence[str], sequence: FileSequence
) -> RowWriter:
    """A function that writes one detection, which has `fields`. Headings are written at once."""
    if table_format is DetectionFormat.RAVEN:
        return _raven_writer(out, "review_verdict" in fields, sequence)
    if table_format is DetectionFormat.AUDACITY:
        return lambda row: out.write(_audacity_lines(row, sequence))
    return row_writer(out, Format(table_format), fields)


def _raven_writer(out: Writable, is_stored: bool, sequence: FileSequence) -> RowWriter:
    extras = _RAVEN_EXTRAS | (_RAVEN_STORED_EXTRAS if is_stored else {})
    out.write(_line(*_RAVEN_HEADINGS, *extras.values()))
    numbers = count(1)

    def write(row: Row) -> None:
        path = _full_path(row["file"]) if row["file"] else ""
        box = (*map(_number, (*sequence.times_s(row), row["low_hz"], row["high_hz"])),)
        place = path, Path(path).name, _number(row["start_s"]) if path else None
        first = next(numbers), "Spectrogram 1", row["channel"]
        out.write(_line(*first, *box, *place, final_label(row), *(row[name] for name in extras)))

    return write


def _audacity_lines(row: Row, sequence: FileSequence) -> str:
    """A label has no file or channel, so its text names them where they are not obvious."""
    where = []
    if row["file"] and len(sequence.files) > 1:
        where.append(f"{_number(row['start_s'])} s in {sequence.short_name(row['file'])}")
    if row["channel"] != 1:
        where.append(f"channel {row['channel']}")
    text = final_label(row) + (f" [{', '.join(where)}]" if where else "")
    band = _number(row["low_hz"]), _number(row["high_hz"])
    return _line(*map(_number, sequence.times_s(row)), text) + _line("\\", *band)


@lru_cache(maxsize=64)
def _full_path(file: str) -> str:
    """A store's relative path may have started from another folder: then it stays as it is."""
    with suppress(OSError):
        if Path(file).exists():
            return str(Path(file).parent.resolve() / Path(file).name)
    return file


def _number(value: float) -> str:
    return f"{value:.6f}"


def _line(*cells: object) -> str:
    return "\t".join(map(_cell, cells)) + "\n"


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = as_text(_BREAKS.sub(" ", value))
    # Spreadsheets and pandas take a leading quotation mark for the start of a quoted cell.
    return '"' + text.replace('"', '""') + '"' if text.lstrip().startswith('"') else text
