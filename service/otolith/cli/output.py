"""Results as a terminal table, JSON Lines or CSV, on standard output or in a file."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple, TextIO

from otolith.tables import Format as Format
from otolith.tables import Row, RowWriter, row_writer
from otolith_dsp.errors import OtolithError


class PipeClosedError(Exception):
    """The reader has gone, as `head` does."""


class Column(NamedTuple):
    """A field in a terminal table. Widths are fixed so that rows can be printed as they come."""

    field: str
    width: int
    number_format: str = ""

    def pad(self, text: str) -> str:
        return text.rjust(self.width) if self.number_format else text.ljust(self.width)

    def cell(self, row: Row) -> str:
        value = row[self.field]
        return self.pad("-" if value is None else printable(format(value, self.number_format)))


DETECTION_COLUMNS = (
    Column("channel", 7, "d"),
    Column("start_s", 9, ".3f"),
    Column("end_s", 9, ".3f"),
    Column("low_hz", 6, ".0f"),
    Column("high_hz", 7, ".0f"),
    Column("snr_db", 6, ".1f"),
    Column("label", 15),
    Column("confidence", 10, ".2f"),
)


def printable(text: str) -> str:
    """Escapes what a terminal would obey, such as the control codes in a file's name."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def check_output(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any slow work, an output that cannot or must not be written."""
    try:
        if path.is_dir():
            raise OtolithError(f"{path} is a folder; name a file to write")
        if not path.parent.is_dir():
            raise OtolithError(f"{path}: there is no folder {path.parent}")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise OtolithError(f"{path}: no permission to write here")
        if not path.is_file():
            return
        if any(other.exists() and path.samefile(other) for other in inputs):
            raise OtolithError(f"{path} is an input; name another output")
    except OSError as error:
        raise OtolithError(f"{path}: {error.strerror}") from error
    if not overwrite:
        raise OtolithError(f"{path} already exists; add --overwrite to replace it")


@contextmanager
def open_rows(
    path: Path | None,
    output_format: Format | None,
    fields: Sequence[str],
    columns: Sequence[Column] = (),
) -> Iterator[RowWriter]:
    """A function that writes one row. `path` must have passed `check_output`."""
    if output_format is None and path is not None:
        output_format = Format.CSV if path.suffix.lower() == ".csv" else Format.JSONL
    try:
        with nullcontext(sys.stdout) if path is None else path.open("w", encoding="utf-8") as out:
            if isinstance(out, io.TextIOWrapper):
                out.reconfigure(
                    encoding="utf-8", errors="backslashreplace", newline="", line_buffering=True
                )
            if output_format is None and out.isatty():
                yield _table_writer(out, columns)
            else:
                yield row_writer(out, output_format or Format.JSONL, fields)
    except BrokenPipeError as error:
        raise PipeClosedError from error
    except OSError as error:
        where = error.filename or path or "standard output"
        raise OtolithError(f"{where}: {error.strerror}") from error


def _table_writer(out: TextIO, columns: Sequence[Column]) -> RowWriter:
    heading = "  ".join(column.pad(column.field) for column in columns).rstrip()
    file_is_title = all(column.field != "file" for column in columns)
    shown: str | None = None

    def write(row: Row) -> None:
        nonlocal shown
        title = f"\n{printable(row['file'])}\n" if file_is_title and row.get("file") else ""
        if title != shown:
            out.write(f"{title}{heading}\n")
            shown = title
        out.write("  ".join(column.cell(row) for column in columns).rstrip() + "\n")

    return write
