"""Labelled clips as features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otolith_dsp.arrays import Floats
from otolith_dsp.features.views import compute_views
from otolith_dsp.sound import Sound
from otolith_models.clips import Clip

# A clip is judged by its events or as a whole, and a new one like it may fall the other way.
# So training learns from both, and gives the way that was not taken this much of the weight.
_OTHER_WAY_SHARE = 0.3


@dataclass(frozen=True)
class Example:
    """One clip. Each view has a row for each of its sounds.

    `learning` weighs the sounds in training and `judging` in the clip's answer; each sums to 1.
    `weight` is the clip's own, against the others of its label.
    Validation never puts one `group` on both sides of a split.
    """

    label: str
    group: str
    views: dict[str, Floats]
    learning: Floats
    judging: Floats
    weight: float = 1.0

    @classmethod
    def from_sounds(
        cls,
        label: str,
        group: str,
        view_names: Sequence[str],
        judged_by: Sequence[tuple[Sound, float]],
        others: Sequence[tuple[Sound, float]] = (),
    ) -> "Example":
        rows = [compute_views(sound, view_names) for sound, _ in [*judged_by, *others]]
        judging = np.concatenate([_shares(judged_by), np.zeros(len(others))])
        learning = judging * (1 - _OTHER_WAY_SHARE if others else 1)
        learning[len(judged_by) :] = _OTHER_WAY_SHARE * _shares(others)
        views = {name: np.stack([row[name] for row in rows]) for name in view_names}
        return cls(label, group, views, learning, judging)

    @classmethod
    def from_clip(cls, label: str, group: str, view_names: Sequence[str], clip: Clip) -> "Example":
        others = clip.events if clip.is_judged_whole else clip.whole()
        return cls.from_sounds(label, group, view_names, clip.judged_by, others)


def _shares(sounds: Sequence[tuple[Sound, float]]) -> Floats:
    weights = np.array([weight for _, weight in sounds], float)
    shares: Floats = weights / weights.sum()
    return shares
