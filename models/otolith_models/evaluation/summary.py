"""An evaluation as sentences and small tables, for the terminal and the page alike."""

from typing import NamedTuple

from otolith_models.evaluation.measures import label_order
from otolith_models.evaluation.results import Evaluation


class Section(NamedTuple):
    """The first row holds the headings, and each row's first cell names it."""

    title: str
    remark: str
    rows: list[list[str]]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def headline(result: Evaluation) -> list[str]:
    amounts = [f"{result.clip_count} clips"] if result.clip_count else []
    if result.recording_hours:
        amounts += [f"{result.annotation_count} annotations in {result.recording_hours:.3g} hours"]
    lines = [f"Model {result.model} on {result.data}: {' and '.join(amounts)}."]
    if result.accuracy is not None:
        lines += [
            f"{percent(result.accuracy)} got their own label, and"
            f" {percent(result.top_score_accuracy)} had it as their top score."
        ]
    return lines


def labels_section(result: Evaluation) -> Section:
    rows = [
        [label, *map(str, (r.count, r.answered, r.right)), percent(r.precision), percent(r.recall)]
        for label, r in result.labels.items()
    ]
    remark = "Precision is right over answered, and recall is right over count."
    headings = ["label", "count", "answered", "right", "precision", "recall"]
    return Section("Labels", remark, [headings, *rows])


def events_section(result: Evaluation) -> Section:
    rows = [
        [
            label,
            f"{r.detected}",
            f"{r.false_alarms_per_hour:.1f}",
            percent(r.recall_at_90_precision),
            percent(r.average_precision),
        ]
        for label, r in result.events.items()
    ]
    remark = "A detection that matches no annotation counts as a false alarm."
    headings = ["label", "detected", "false alarms an hour", "recall at 90% precision"]
    return Section("Events", remark, [[*headings, "average precision"], *rows])


def confusion_section(result: Evaluation) -> Section:
    counts = {(cell.label, cell.answer): cell.count for cell in result.confusion}
    labels = sorted({label for label, _ in counts}, key=label_order)
    answers = sorted({answer for _, answer in counts}, key=label_order)
    rows = [
        [label or "(not annotated)", *(str(counts.get((label, a), 0)) for a in answers)]
        for label in labels
    ]
    headings = ["", *(answer or "(not detected)" for answer in answers)]
    return Section("Confusion", "Rows are true labels, and columns answers.", [headings, *rows])


def calibration_section(result: Evaluation) -> Section:
    rows = [[percent(b.confidence), percent(b.accuracy), f"{b.count}"] for b in result.calibration]
    remark = f"Confidence is off by {100 * (result.calibration_error or 0):.1f} points on average."
    return Section("Calibration", remark, [["confidence", "top score right", "sounds"], *rows])


def sections(result: Evaluation) -> list[Section]:
    makers = (labels_section, events_section, confusion_section, calibration_section)
    return [section for make in makers if (section := make(result)).rows[1:]]
