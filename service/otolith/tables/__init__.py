"""Detections as tables, clips, pictures and a summary: for the commands and the station alike."""

from otolith.tables.rows import STORED_FIELDS, Format, Row, RowWriter, row_writer, stored_row

__all__ = ["STORED_FIELDS", "Format", "Row", "RowWriter", "row_writer", "stored_row"]
