"""A selection of detections as a file to download."""

import io
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from otolith.server.parameters import Selection
from otolith.server.served import Served
from otolith.store import Order
from otolith.tables import STORED_FIELDS, Format, Row, row_writer, stored_row

_MEDIA_TYPES = {Format.CSV: "text/csv", Format.JSONL: "application/x-ndjson"}
# Each piece costs a change of thread, and is all that a download holds besides a page of rows.
_PIECE_CHARACTERS = 1 << 17


class ExportFilter(Selection):
    order: Order = Field("oldest", description="As for `/v1/detections`")


def routes(served: Served) -> APIRouter:
    router = APIRouter(default_response_class=StreamingResponse)

    def download(wanted: ExportFilter, table_format: Format) -> StreamingResponse:
        rows = served.station.store.all_detections(wanted.query(served, order=wanted.order))
        return StreamingResponse(
            _pieces(rows, table_format),
            media_type=_MEDIA_TYPES[table_format],
            headers={"Content-Disposition": f'attachment; filename="detections.{table_format}"'},
        )

    @router.get("/export.csv", responses=_described(Format.CSV))
    def export_csv(wanted: Annotated[ExportFilter, Query()]) -> StreamingResponse:
        return download(wanted, Format.CSV)

    @router.get("/export.jsonl", responses=_described(Format.JSONL))
    def export_jsonl(wanted: Annotated[ExportFilter, Query()]) -> StreamingResponse:
        return download(wanted, Format.JSONL)

    return router


def _described(table_format: Format) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {_MEDIA_TYPES[table_format]: {"schema": {"type": "string"}}}}}


def _pieces(detections: Iterable[Row], table_format: Format) -> Iterator[bytes]:
    text = io.StringIO(newline="")

    def taken() -> bytes:
        piece = text.getvalue().encode(errors="backslashreplace")
        text.seek(0)
        text.truncate()
        return piece

    write = row_writer(text, table_format, STORED_FIELDS)
    for detection in detections:
        write(stored_row(detection))
        if text.tell() >= _PIECE_CHARACTERS:
            yield taken()
    yield taken()
