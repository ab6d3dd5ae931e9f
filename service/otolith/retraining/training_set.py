"""Reviewed clips as a folder that `otolith train` takes."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from otolith.retraining.reviews import in_bouts, taught_label
from otolith.store import REVIEW_STATES, DetectionQuery, Store
from otolith.tables import Format, row_writer
from otolith_dsp.errors import OtolithError

# Training reads the first three. The others must not be headings that it takes for a box.
_FIELDS = ("file", "label", "group", "id", "stream", "time", "source", "source_s", "model_label")


def write_training_set(
    store: Store, query: DetectionQuery, folder: Path, overwrite: bool
) -> tuple[Counter[str], int]:
    """Gives the clips by label, and how many reviews were left out.

    Files are named by number, since a label is anybody's text. Nothing is ever deleted.
    """
    states = [state for state in query.reviews or REVIEW_STATES if state != "unreviewed"]
    rows = list(store.all_detections(replace(query, reviews=states))) if states else []
    usable = [row for row in rows if row["has_clip"] and taught_label(row)]
    if not usable:
        raise OtolithError(
            "the selection has no reviewed clip; review some detections in the console, or name a"
            " .csv file for a table"
        )
    counts: Counter[str] = Counter()
    try:
        if folder.is_dir() and any(folder.iterdir()) and not overwrite:
            raise OtolithError(f"{folder} is not empty; add --overwrite to write into it")
        (folder / "clips").mkdir(parents=True, exist_ok=True)
        # Under another name until it is whole, so that nobody trains on half a set.
        draft = folder / ".labels.part"
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as table:
            write = row_writer(table, Format.CSV, _FIELDS)
            for bout, row in in_bouts(usable):
                if (wav := store.clip_wav(row["id"])) and (label := taught_label(row)):
                    name = f"clips/{row['id']}.wav"
                    (folder / name).write_bytes(wav)
                    origin = row["file"], row["start_s"], row["label"]
                    cells = name, label, f"bout {bout}", row["id"], row["stream"], row["time"]
                    write(dict(zip(_FIELDS, (*cells, *origin), strict=True)))
                    counts[label] += 1
        draft.replace(folder / "labels.csv")
    except OSError as error:
        raise OtolithError(f"{error.filename or folder}: {error.strerror}") from error
    return counts, len(rows) - counts.total()
