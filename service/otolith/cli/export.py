"""The command that takes detections and reviewed clips out of a store."""

import logging
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from otolith.cli import options
from otolith.cli.output import DETECTION_COLUMNS, Column, check_output, open_rows
from otolith.tables import STORED_FIELDS, Format, stored_row
from otolith_dsp.errors import OtolithError

if TYPE_CHECKING:
    from otolith.store import DetectionQuery, Store

logger = logging.getLogger("otolith")

_COLUMNS = (Column("id", 6, "d"), *DETECTION_COLUMNS[1:], Column("review_label", 0))


def _time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise typer.BadParameter("give an ISO 8601 time, such as 2027-01-31T18:00Z") from None


def export(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A .csv or .jsonl file for a table, or a folder for a training set.",
        ),
    ] = None,
    data_dir: options.DataDir = None,
    output_format: options.OutputFormat = None,
    overwrite: options.Overwrite = False,
    stream: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only these.")] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The person's if there is one, else the model's."),
    ] = None,
    review: Annotated[
        list[str] | None,
        typer.Option(metavar="STATE", help="unreviewed, confirmed, relabelled or rejected."),
    ] = None,
    min_confidence: Annotated[
        float, typer.Option(metavar="P", min=0, max=1, callback=options.not_negative)
    ] = 0.0,
    since: Annotated[
        datetime | None,
        typer.Option(metavar="TIME", parser=_time, help="UTC unless it has a zone."),
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(metavar="TIME", parser=_time, help="This moment is left out.")
    ] = None,
) -> None:
    """Write a station's reviewed clips as a training set, or its detections as a table."""
    import platformdirs

    from otolith.server.parameters import known_names
    from otolith.store import REVIEW_STATES, DetectionQuery, ReviewState, Store

    if since and until and since > until:
        raise typer.BadParameter("it is later than --until", param_hint="'--since'")
    folder = data_dir or platformdirs.user_data_path("otolith", appauthor=False)
    with Store(folder, read_only=True) as store:
        query = DetectionQuery(
            streams=known_names("stream", stream or (), store.streams()),
            labels=known_names("label", label or (), store.labels()),
            reviews=cast(set[ReviewState], known_names("review", review or (), REVIEW_STATES)),
            min_confidence=min_confidence,
            since=since,
            until=until,
            order="oldest",
        )
        if output and not output_format and _is_folder(output):
            _write_set(store, query, output, overwrite)
            return
        if output:
            check_output(output, overwrite, folder.iterdir())
        with open_rows(output, output_format, STORED_FIELDS, _COLUMNS) as write:
            for row in store.all_detections(query):
                write(stored_row(row))


def _is_folder(output: Path) -> bool:
    """A name such as sea.xlsx asks for a table that there is no writer for, and not a folder."""
    ending = output.suffix.lower().removeprefix(".")
    if ending in tuple(Format):
        return False
    if ending.isalpha() and not output.is_dir():
        raise OtolithError(f"{output}: name a .csv or .jsonl file, or a folder with no such ending")
    return True


def _write_set(store: "Store", query: "DetectionQuery", folder: Path, overwrite: bool) -> None:
    from otolith.retraining.training_set import write_training_set

    counts, left_out = write_training_set(store, query, folder, overwrite)
    logger.info("Wrote %d clip(s) of %d label(s) to %s.", counts.total(), len(counts), folder)
    if left_out:
        logger.warning("Left out %d review(s) with no clip or no label.", left_out)
    if len(counts) < 2:
        logger.warning(
            "`otolith train` needs two labels. Reject some other sounds too, or retrain in the"
            " console, which needs only one."
        )
