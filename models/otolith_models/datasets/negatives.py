"""People box only some of the calls, so a sound with no box may still be one."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from otolith_models.description import UNKNOWN

if TYPE_CHECKING:
    from otolith_models.training.examples import Example
    from otolith_models.training.fitting import Fitted

# Unboxed calls pull down the scores of the boxed ones, so resemblance is judged against those.
_SHARE_OF_USUAL_SCORE = 0.6


def find_lookalikes(
    examples: Sequence["Example"],
    unannotated: Collection[int],
    fit: Callable[[Sequence["Example"]], "Fitted"],
) -> dict[int, tuple[str, float]]:
    """The unannotated examples that resemble a label, by index, with that label and its score.

    Each is scored by a model that was taught all the other unannotated ones as `unknown`.
    """
    # Each is its own group: a call is best recognised by the boxed ones of its own recording.
    fitted = fit([replace(example, group=str(at)) for at, example in enumerate(examples)])
    labels = fitted.description.labels
    scores = {int(example.group): row for example, row in fitted.held_out}
    named = [column for column, label in enumerate(labels) if label != UNKNOWN]
    least = {}
    for column in named:
        own = [row[column] for at, row in scores.items() if examples[at].label == labels[column]]
        least[column] = max(_SHARE_OF_USUAL_SCORE * np.median(own or [1.0]), 0.5 / len(labels))
    lookalikes = {}
    for at in sorted(scores.keys() & set(unannotated)):
        best = max(named, key=scores[at].__getitem__)
        if scores[at][best] >= least[best]:
            lookalikes[at] = labels[best], float(scores[at][best])
    return lookalikes
