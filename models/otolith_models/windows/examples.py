"""Labelled windows as features."""

from collections.abc import Sequence

import numpy as np

from otolith_dsp.arrays import Floats
from otolith_models.training.examples import Example

Row = dict[str, Floats]
# Altered copies together count for this much of their clip.
_COPIES_SHARE = 0.4


def example_of(label: str, group: str, own: Sequence[Row], copies: Sequence[Row] = ()) -> Example:
    """A clip that is judged by its `own` windows' views, and learnt from its `copies` too."""
    rows = [*own, *copies]
    judging = np.append(np.full(len(own), 1 / len(own)), np.zeros(len(copies)))
    learning = judging.copy()
    if copies:
        learning *= 1 - _COPIES_SHARE
        learning[len(own) :] = _COPIES_SHARE / len(copies)
    views = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    return Example(label, group, views, learning, judging)
