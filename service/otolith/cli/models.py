"""The commands that make and apply models."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from otolith.answers import answer_fields
from otolith.cli import options
from otolith.cli.output import Column, check_output, open_rows, printable
from otolith_dsp.errors import OtolithError

_ANSWER_FIELDS = ("file", "label", "confidence", "scores")
_ANSWER_COLUMNS = (Column("label", 15), Column("confidence", 10, ".2f"), Column("file", 0))


class Recipe(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"


class Fusion(StrEnum):
    ENTROPY = "entropy"
    MEAN = "mean"
    MAJORITY = "majority"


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
                answer = classifier.classify_clip(*read_audio(file))
            except OtolithError as error:
                problems(OtolithError(f"{file}: {str(error).removeprefix(f'{file}: ')}"))
            else:
                write({"file": str(file), **answer_fields(answer)})
    raise problems.exit()


def train(
    data: Annotated[Path, typer.Argument(help="A folder with one folder of clips per class.")],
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
    """Train a model on your own clips."""
    check_output(output, overwrite, [data])

    from rich.console import Console
    from rich.progress import Progress

    from otolith_models import training

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=None)
        report = training.train(
            data,
            output,
            recipe=recipe.value,
            fusion=fusion.value,
            seed=seed,
            progress=lambda step, done, total: bar.update(
                task, description=step, completed=done, total=total
            ),
        )
    for problem in report.problems:
        logging.getLogger("otolith").error("%s", problem)
    print(printable(f"Wrote {output}: {report.clip_count} clips of {', '.join(report.labels)}."))
    accuracy = "not measured" if report.accuracy is None else f"{report.accuracy:.1%}"
    print(f"Accuracy on held-out clips: {accuracy} ({report.split}).")
    raise typer.Exit(1 if report.problems else 0)
