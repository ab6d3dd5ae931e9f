"""Rows as JSON Lines or CSV: the one writer behind the commands and the station's downloads."""

import csv
import json
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import Any, TextIO

from otolith.detection import FIELDS
from otolith_models.datasets.cells import as_text

Row = Mapping[str, Any]
RowWriter = Callable[[Row], object]

_REVIEW_PARTS = ("verdict", "label", "time")
# The columns of a stored detection: the model's answer, and then the person's.
STORED_FIELDS = (*FIELDS, *(f"review_{part}" for part in _REVIEW_PARTS))


class Format(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"


def row_writer(out: TextIO, table_format: Format, fields: Sequence[str]) -> RowWriter:
    """A function that writes one row. A CSV's heading is written at once."""
    if table_format is Format.JSONL:
        return lambda row: out.write(json.dumps(row) + "\n")
    writer = csv.writer(out)
    writer.writerow(fields)
    return lambda row: writer.writerow([_csv_cell(row[field]) for field in fields])


def stored_row(detection: Row) -> Row:
    """A detection from the store, flat, with `STORED_FIELDS`."""
    review = detection["review"] or {}
    row = {field: detection.get(field) for field in FIELDS}
    return row | {f"review_{part}": review.get(part) for part in _REVIEW_PARTS}


def _csv_cell(value: object) -> object:
    if isinstance(value, dict | bool):
        return json.dumps(value)
    return as_text(value) if isinstance(value, str) else value
