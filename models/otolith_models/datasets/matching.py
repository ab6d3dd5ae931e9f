"""Which detected sound is which annotated one."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from otolith_models.datasets.labelled import Box

# A hand-drawn box may just miss a click, and a point label has no length at all.
_SLACK_S = 0.05
# A box much longer than a call would find it by luck.
_MOST_EXTRA_S = 2.0


class BoxIndex:
    """Finds the boxes that another one overlaps, without trying them all."""

    def __init__(self, boxes: Sequence[Box]) -> None:
        self._boxes = boxes
        self._order = sorted(range(len(boxes)), key=boxes.__getitem__)
        self._starts_s = [boxes[at].start_s for at in self._order]
        self._reached_s = list(accumulate((boxes[at].end_s for at in self._order), max))

    def overlapping(self, found: Box) -> list[int]:
        first = bisect_left(self._reached_s, found.start_s - _SLACK_S)
        last = bisect_right(self._starts_s, found.end_s + _SLACK_S)
        return [
            at
            for at in self._order[first:last]
            if (box := self._boxes[at]).end_s >= found.start_s - _SLACK_S
            and box.channel == found.channel
            and box.low_hz <= found.high_hz
            and box.high_hz >= found.low_hz
        ]


def shared_time(one: Box, other: Box) -> float:
    """Intersection over union in time, above 0 for any two boxes that count as overlapping."""
    shared_s = min(one.end_s, other.end_s) - max(one.start_s, other.start_s)
    spanned_s = max(one.end_s, other.end_s) - min(one.start_s, other.start_s)
    return (max(0.0, shared_s) + _SLACK_S) / (spanned_s + _SLACK_S)


def pair(
    annotated: Sequence[Box], found: Sequence[Box], worth: Callable[[int, int], float]
) -> dict[int, int]:
    """Matches one to one, for the greatest total `worth`. A pair worth 0 is no match.

    `worth` and the result go from an index in `annotated` to one in `found`.
    """
    index = BoxIndex(annotated)
    links = [
        (true, at)
        for at, box in enumerate(found)
        for true in index.overlapping(box)
        if box.duration_s <= annotated[true].duration_s + _MOST_EXTRA_S
    ]
    if not links:
        return {}
    pairs = {}
    for cluster in _clusters(links, len(annotated), len(found)):
        (trues, rows), (ats, columns) = (
            np.unique(side, return_inverse=True) for side in zip(*cluster, strict=True)
        )
        worths = np.zeros((len(trues), len(ats)))
        worths[rows, columns] = [worth(*link) for link in cluster]
        for row, column in zip(*linear_sum_assignment(worths, maximize=True), strict=True):
            if worths[row, column] > 0:
                pairs[int(trues[row])] = int(ats[column])
    return pairs


def _clusters(
    links: list[tuple[int, int]], true_count: int, found_count: int
) -> list[list[tuple[int, int]]]:
    """Links that compete for a box, so that each assignment stays small."""
    trues, ats = np.transpose(links)
    size = true_count + found_count
    graph = coo_array((np.ones(len(links)), (trues, ats + true_count)), shape=(size, size))
    _, cluster_of = connected_components(graph.tocsr(), directed=False)
    clusters = defaultdict(list)
    for link in links:
        clusters[cluster_of[link[0]]].append(link)
    return list(clusters.values())
