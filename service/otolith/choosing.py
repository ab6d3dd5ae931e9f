"""Which models listen: one for transients and, beside it, perhaps one for continuous sound."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import TypeAlias

from otolith_dsp.errors import OtolithError
from otolith_models.description import UNKNOWN
from otolith_models.kinds import kind_of
from otolith_models.model import Answer, Model
from otolith_models.windows.model import WindowModel

_One: TypeAlias = Model | WindowModel | str | os.PathLike[str]
ModelChoice: TypeAlias = _One | Sequence[_One | None] | None

# The built-in model's labels that only its windows give in a stream.
CONTINUOUS_LABELS = ("vessel", "weather")


def choose_models(choice: ModelChoice) -> tuple[Model, WindowModel | None]:
    """A model of the user's own for transients gives its own labels and no others."""
    given = choice if isinstance(choice, Sequence) and not isinstance(choice, str) else [choice]
    loaded = [_load(each) for each in given if each is not None]
    models = [each for each in loaded if isinstance(each, Model)]
    window_models = [each for each in loaded if isinstance(each, WindowModel)]
    if max(len(models), len(window_models)) > 1:
        raise OtolithError("give at most one model of events, and one of windows (train --window)")
    model = models[0] if models else Model()
    if window_models:
        return model, window_models[0]
    return model, builtin_windows() if model.description.is_builtin else None


def without_continuous(answer: Answer) -> Answer:
    """A scrap of a ship or of rain that the detector cut out is no passage or shower of its own."""
    scores = answer.scores | dict.fromkeys(CONTINUOUS_LABELS, 0.0)
    scores[UNKNOWN] += sum(answer.scores[label] for label in CONTINUOUS_LABELS)
    best = max(scores, key=scores.__getitem__)
    label = answer.label if answer.label == best else UNKNOWN
    return replace(answer, label=label, confidence=scores[best], scores=scores)


@cache
def builtin_windows() -> WindowModel:
    return WindowModel()


def _load(choice: _One) -> Model | WindowModel:
    if isinstance(choice, Model | WindowModel):
        return choice
    kind = kind_of(choice) if isinstance(choice, str | os.PathLike) else "number"
    if kind == "number":
        raise OtolithError(f"{choice} predicts a number for a whole clip; use it with classify")
    return WindowModel(choice) if kind == "windows" else Model(choice)
