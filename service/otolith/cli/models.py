"""The commands that make and apply models."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otolith.answers import answer_fields
from otolith.cli import options
from otolith.cli.output import Column, check_output, open_rows, printable
from otolith.tables.drafts import Draft
from otolith_dsp.errors import OtolithError

if TYPE_CHECKING:
    from otolith_models.evaluation.results import Evaluation
    from otolith_models.training.trainer import TrainingReport

_ANSWER_FIELDS = ("file", "label", "confidence", "scores")
_ANSWER_COLUMNS = (Column("label", 15), Column("confidence", 10, ".2f"), Column("file", 0))


class Recipe(StrEnum):
    DEFAULT = "default"
    CNN = "cnn"
    PAPER = "paper"


class Fusion(StrEnum):
    ENTROPY = "entropy"
    MEAN = "mean"
    MAJORITY = "majority"


class ReportFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    HTML = "html"


_FORMAT_OF_SUFFIX = {
    ".html": ReportFormat.HTML,
    ".htm": ReportFormat.HTML,
    ".txt": ReportFormat.TABLE,
}
Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        readable=False,
        help="Class folders, a labels table, or recordings with Raven or Audacity tables.",
    ),
]


def classify(
    paths: options.Paths,
    output: options.Output = None,
    output_format: options.OutputFormat = None,
    overwrite: options.Overwrite = False,
    model: options.ModelFile = None,
) -> None:
    """Give one answer for each clip."""
    from otolith_dsp.sources.files import find_audio, read_audio

    problems = options.Problems()
    files = find_audio(paths, problems)
    if not files:
        raise problems.exit()
    if output is not None:
        check_output(output, overwrite, [*files, model] if model else files)

    from otolith_models.model import Model

    classifier = Model(model)
    with open_rows(output, output_format, _ANSWER_FIELDS, _ANSWER_COLUMNS) as write:
        for file in files:
            try:
                answer = classifier.classify_clip(*read_audio(file, problems))
            except OtolithError as error:
                problems(OtolithError(f"{file}: {str(error).removeprefix(f'{file}: ')}"))
            else:
                write({"file": str(file), **answer_fields(answer)})
    raise problems.exit()


def train(
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL.onnx", help="The model to write.")
    ],
    recipe: Annotated[Recipe, typer.Option(help="Which features and classifiers.")] = (
        Recipe.DEFAULT
    ),
    fusion: Annotated[Fusion, typer.Option(help="How their answers are combined.")] = (
        Fusion.ENTROPY
    ),
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model on your own sounds."""
    check_output(output, overwrite, [data])

    from otolith_models.training import trainer

    with _progress_bar() as progress:
        report = trainer.train(
            data, output, recipe=recipe.value, fusion=fusion.value, seed=seed, progress=progress
        )
    _log(report.problems, report.notes)
    for line in _training_lines(report, output):
        print(printable(line))
    raise typer.Exit(1 if report.problems else 0)


def evaluate(
    data: Data,
    model: options.ModelFile = None,
    output: options.Output = None,
    output_format: Annotated[
        ReportFormat | None,
        typer.Option("--format", help="[default: by file name; a table on a terminal, else json]"),
    ] = None,
    overwrite: options.Overwrite = False,
    band: options.Band = None,
    false_alarms_per_hour: options.FalseAlarms = 10.0,
) -> None:
    """Measure a model on labelled sounds that it was not trained on."""
    if output is not None:
        check_output(output, overwrite, [data, model] if model else [data])
        output_format = output_format or _FORMAT_OF_SUFFIX.get(output.suffix.lower())
    elif sys.stdout.isatty():
        output_format = output_format or ReportFormat.TABLE

    from otolith_models.evaluation import evaluator

    with _progress_bar() as progress:
        result = evaluator.evaluate(
            data,
            model,
            band_hz=band,
            false_alarms_per_hour=false_alarms_per_hour,
            progress=progress,
        )
    _log(result.problems, result.notes)
    if output_format is ReportFormat.HTML:
        text = result.to_html()
    elif output_format is ReportFormat.TABLE:
        text = _evaluation_text(result)
    else:
        text = json.dumps(result.to_dict()) + "\n"
    with Draft(output) as out:
        out.write(text)
    raise typer.Exit(1 if result.problems else 0)


@contextmanager
def _progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=None)
        shown = ""

        def show(stage: str, done: int, total: int) -> None:
            nonlocal shown
            if stage != shown:  # or the time remaining would be that of the last stage
                shown = stage
                bar.reset(task, description=stage)
            bar.update(task, completed=done, total=total)

        yield show


def _log(problems: list[str], notes: list[str]) -> None:
    for level, lines in ((logging.ERROR, problems), (logging.WARNING, notes)):
        for line in lines:
            logging.getLogger("otolith").log(level, "%s", line)


def _training_lines(report: "TrainingReport", output: Path) -> Iterator[str]:
    counts = {
        "clips": report.clip_count,
        "annotations": report.annotation_count,
        "negatives": report.negative_count,
    }
    amounts = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    yield f"Wrote {output} from {amounts}. Its labels: {', '.join(report.labels)}."
    accuracy = "not measured" if report.accuracy is None else f"{report.accuracy:.1%}"
    yield f"Accuracy on held-out examples: {accuracy} ({report.split})."
    if report.negative_count and report.by_label:  # their number would hide a poor recall
        tallies = (f"{name} {n['right']} of {n['clips']}" for name, n in report.by_label.items())
        yield f"By label: {', '.join(tallies)}."
    for label, held_out in report.scans.items():
        yield (
            f"Scans the stream for {label}: on held-out sound it found {held_out['recall']:.0%} of"
            f" the boxes, and {held_out['precision']:.0%} of its finds had one."
        )
    if report.annotation_count:
        yield f"The detector missed {report.missed_count} of {report.annotation_count} annotations."
    if report.lookalike_count:
        yield f"Left out {report.lookalike_count} unannotated sound(s) that resemble a label."
    if report.review_table:
        yield f"Listed for review in {report.review_table}"


def _evaluation_text(result: "Evaluation") -> str:
    from otolith_models.evaluation.summary import headline, sections

    lines = [printable(line) for line in headline(result)]
    for title, remark, rows in sections(result):
        cells = [[printable(cell) for cell in row] for row in rows]
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines += ["", f"{title}. {remark}"]
        lines += ["  ".join([n.ljust(first), *map(str.rjust, rest, widths)]) for n, *rest in cells]
    return "\n".join(lines) + "\n"
