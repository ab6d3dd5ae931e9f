"""From answers beside the truth to figures."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from otolith_models.description import UNKNOWN
from otolith_models.evaluation.results import (
    CalibrationBin,
    Confusion,
    EventResult,
    LabelResult,
    OperatingPoint,
)
from otolith_models.model import Answer

_CALIBRATION_BINS = 10
_WANTED_PRECISION = 0.9


class Outcome(NamedTuple):
    """No `label` means an unannotated detection, and no `answer` an undetected call."""

    label: str | None
    answer: Answer | None

    @property
    def answered(self) -> str | None:
        return self.answer.label if self.answer else None

    @property
    def top_is_right(self) -> bool:
        scores = self.answer.scores if self.answer else {}
        return max(scores, key=scores.__getitem__, default=None) == (self.label or UNKNOWN)


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def by_label(outcomes: Sequence[Outcome]) -> dict[str, LabelResult]:
    """`unknown` is no fault in an unannotated detection, and no merit either."""
    judged = [o for o in outcomes if o.label or o.answered != UNKNOWN]
    counts = Counter(o.label for o in judged if o.label)
    answered = Counter(o.answered for o in judged if o.answered)
    right = Counter(o.label for o in judged if o.label == o.answered)
    return {
        label: LabelResult(
            counts[label],
            answered[label],
            right[label],
            share(right[label], answered[label]),
            share(right[label], counts[label]),
        )
        for label in sorted({*counts, *answered}, key=label_order)
        if counts[label] or label != UNKNOWN
    }


def label_order(label: str | None) -> tuple[bool, bool, str]:
    return label is None, label == UNKNOWN, label or ""


def confusion(outcomes: Sequence[Outcome]) -> list[Confusion]:
    counts = Counter((o.label, o.answered) for o in outcomes)
    cells = sorted(counts, key=lambda cell: (label_order(cell[0]), label_order(cell[1])))
    return [Confusion(*cell, counts[cell]) for cell in cells]


def calibration(outcomes: Sequence[Outcome]) -> tuple[list[CalibrationBin], float | None]:
    """How often the top score is right at each confidence, and the mean gap between the two."""
    binned = defaultdict(list)
    for outcome in outcomes:
        if outcome.answer:
            confidence = outcome.answer.confidence
            at = min(int(confidence * _CALIBRATION_BINS), _CALIBRATION_BINS - 1)
            binned[at].append((confidence, outcome.top_is_right))
    bins = [
        CalibrationBin(len(pairs), fmean(c for c, _ in pairs), fmean(r for _, r in pairs))
        for _, pairs in sorted(binned.items())
    ]
    gaps = sum(each.count * abs(each.confidence - each.accuracy) for each in bins)
    return bins, share(gaps, sum(each.count for each in bins))


def event_result(
    label: str, ranked: Sequence[tuple[float, bool]], outcomes: Sequence[Outcome], hours: float
) -> EventResult:
    """`ranked` has each detection's score for the label, and whether it matches such a call."""
    count = sum(o.label == label for o in outcomes)
    scores, hits = np.array(sorted(ranked, reverse=True), float).reshape(-1, 2).T
    # A threshold cannot part equal scores, and is worth lowering only to gain a call.
    ends = np.flatnonzero(np.diff(scores, append=-1.0))
    right = np.cumsum(hits)[ends]
    gained = np.diff(right, prepend=0)
    curve = [
        OperatingPoint(
            float(scores[end]), found / (end + 1), found / count, (end + 1 - found) / hours
        )
        for end, found in zip(ends[gained > 0].tolist(), right[gained > 0].tolist(), strict=True)
    ]
    return EventResult(
        detected=int(hits.sum()),
        false_alarms_per_hour=sum(o.answered == label != o.label for o in outcomes) / hours,
        average_precision=float(gained[gained > 0] @ [p.precision for p in curve]) / count,
        recall_at_90_precision=max(
            (point.recall for point in curve if point.precision >= _WANTED_PRECISION), default=0.0
        ),
        curve=curve,
    )
