"""What commands write: the checks before it, the choice of format, and terminal tables."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from otolith.detection import FIELDS
from otolith.tables.drafts import Draft, naming_failures
from otolith.tables.drafts import PipeClosedError as PipeClosedError
from otolith.tables.rows import DetectionFormat, Row, RowWriter, Writable, row_writer
from otolith.tables.rows import Format as Format
from otolith.tables.selections import FileSequence, table_writer
from otolith_dsp.errors import OtolithError

if TYPE_CHECKING:
    from otolith.batch.sinks import Sink
    from otolith_dsp.archive.runs import Run

DetectionFormatOption = Annotated[
    DetectionFormat | None,
    typer.Option(
        "--format",
        help="[default: by the name's end (.csv, .txt for Raven, .labels.txt for Audacity, .html);"
        " a table on a terminal, else jsonl]",
    ),
]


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


def check_outputs(
    files: Sequence[Path | None],
    folders: Sequence[Path | None],
    overwrite: bool,
    inputs: Sequence[Path],
    *,
    resuming: bool = False,
) -> None:
    """As `check_output`, for all that one command writes. A resumed one has begun its folders."""
    taken: set[str] = set()
    for file in filter(None, files):
        check_output(file, overwrite, inputs)
        if (real := os.path.realpath(file)) in taken:
            raise OtolithError(f"{file} is named for two outputs")
        taken.add(real)
    for folder in filter(None, folders):
        with naming_failures(folder):
            nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
            if not nearest.is_dir() or os.path.realpath(folder) in taken:
                raise OtolithError(f"{folder}: a file is in the way; name a folder")
            if not os.access(nearest, os.W_OK):
                raise OtolithError(f"{folder}: no permission to write here")
            if nearest is folder and not (overwrite or resuming) and any(folder.iterdir()):
                raise OtolithError(f"{folder} is not empty; add --overwrite to write into it")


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
    with Draft(path) as out:
        if output_format is None and sys.stdout.isatty():
            yield _table_writer(out, columns)
        else:
            yield row_writer(out, output_format or Format.JSONL, fields)


def choose_format(path: Path | None, asked: str | None) -> DetectionFormat | None:
    """None is a table for the terminal."""
    if asked:
        return DetectionFormat(asked)
    if path is None and sys.stdout.isatty():
        return None
    return (path and DetectionFormat.of(path)) or DetectionFormat.JSONL


def detection_writer(
    out: Writable,
    table_format: DetectionFormat | None,
    fields: Sequence[str],
    columns: Sequence[Column],
    sequence: FileSequence,
) -> RowWriter:
    if table_format is None:
        return _table_writer(out, columns)
    return table_writer(out, table_format, fields, sequence)


def detection_sinks(
    *,
    output: Path | None,
    output_format: str | None,
    clips: Path | None,
    spectrograms: Path | None,
    summary: Path | None,
    overwrite: bool,
    resuming: bool,
    inputs: Sequence[Path],
    runs: Sequence["Run"],
    to_stdout: bool = True,
) -> list["Sink"]:
    """All that `detect` writes, but for a store. Nothing is touched before a sink is first used."""
    from otolith.tables.sinks import ClipSink, SpectrogramSink, SummarySink, TableSink

    check_outputs([output, summary], [clips, spectrograms], overwrite, inputs, resuming=resuming)
    sinks: list[Sink] = []
    if clips:
        sinks.append(ClipSink(clips, runs))
    if spectrograms:
        sinks.append(SpectrogramSink(spectrograms, runs))
    if summary:
        sinks.append(SummarySink(Draft(summary, overwrite), inputs))
    chosen = choose_format(output, output_format)
    if chosen is DetectionFormat.HTML:
        sinks.append(SummarySink(Draft(output, overwrite), inputs))
    elif output or output_format or to_stdout:
        out = Draft(output, overwrite)
        writer = partial(detection_writer, out, chosen, FIELDS, DETECTION_COLUMNS)
        sinks.append(TableSink(out, writer, runs))
    return sinks


def _table_writer(out: Writable, columns: Sequence[Column]) -> RowWriter:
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
