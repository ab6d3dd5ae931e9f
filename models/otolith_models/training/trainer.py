"""`train`: from a folder of class folders to a model file."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

from otolith_dsp.errors import OtolithError
from otolith_models.datasets.folders import read_class_folders
from otolith_models.training.fitting import fit
from otolith_models.training.fusion import FUSIONS
from otolith_models.training.output import check_writable, write_atomically
from otolith_models.training.recipes import RECIPES, views_of


@dataclass(frozen=True)
class TrainingReport:
    """`accuracy` is the share of held-out clips whose top score is right, and `split` says how
    they were held out. `problems` has a line for each clip or label that needs a look."""

    labels: tuple[str, ...]
    clip_count: int
    accuracy: float | None
    split: str
    problems: list[str]


def train(
    data: str | PathLike[str],
    output: str | PathLike[str],
    *,
    recipe: str = "default",
    fusion: str = "entropy",
    seed: int = 0,
    progress: Callable[[str, int, int], None] | None = None,
) -> TrainingReport:
    """Trains on `data`, which has a folder of clips for each label, and writes one ONNX file.

    `progress` is called with the stage, the steps done and the steps in that stage.
    """
    for what, choice, choices in (("recipe", recipe, RECIPES), ("fusion", fusion, FUSIONS)):
        if choice not in choices:
            raise OtolithError(f"There is no {what} {choice!r}; choose from {', '.join(choices)}.")
    if seed < 0:
        raise OtolithError(f"The seed must be 0 or more, not {seed}.")
    check_writable(Path(output))
    report = progress or (lambda stage, done, total: None)

    members = RECIPES[recipe]
    examples, problems = read_class_folders(
        Path(data), views_of(members), partial(report, "Reading clips")
    )
    clips = Counter(example.label for example in examples)
    if len(clips) < 2:
        raise OtolithError(
            f"Training needs two or more class folders with usable clips, and {data} has "
            f"{len(clips)}." + (f" {problems[0]}" if problems else "")
        )
    problems += [
        f"The label {label!r} has only one clip, so it is learnt but not validated."
        for label, count in clips.items()
        if count == 1
    ]
    fitted = fit(
        examples,
        members,
        grouped_by="source file",
        fusion=fusion,
        seed=seed,
        on_step=partial(report, "Training"),
    )
    write_atomically(Path(output), fitted.to_onnx())
    validation = fitted.description.validation
    return TrainingReport(
        labels=tuple(fitted.description.labels),
        clip_count=len(examples),
        accuracy=validation["accuracy"],
        split=validation["split"],
        problems=problems,
    )
