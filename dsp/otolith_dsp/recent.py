"""The latest stretch of a stream, as it came."""

from collections import deque

import numpy as np

from otolith_dsp.arrays import Floats


class Recent:
    """Holds frames `first` to `end`, counted from the stream's start, in blocks of any size."""

    def __init__(self) -> None:
        self.first = self.end = 0
        self._blocks: deque[Floats] = deque()

    def add(self, block: Floats) -> None:
        """Takes (frames, columns), which the caller must then leave unchanged."""
        self._blocks.append(block)
        self.end += len(block)

    def forget_before(self, frame: int) -> None:
        while self._blocks and self.first + len(self._blocks[0]) <= frame:
            self.first += len(self._blocks.popleft())

    def cut(self, column: int, first: int, end: int) -> Floats:
        """A copy of frames that are held, at least one."""
        pieces, place = [], self.end
        for block in reversed(self._blocks):
            place -= len(block)
            if place < end:
                pieces.append(block[max(0, first - place) : end - place, column])
            if place <= first:
                break
        return np.concatenate(pieces[::-1])
