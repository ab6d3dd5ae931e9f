"""Shades for a running spectrogram, set by its own background."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from otolith_dsp.arrays import Floats, Integers
from otolith_dsp.live.waterfall import ROWS

# The background is the median of one column in four over 20 s, looked at anew each second.
_EVERY, _KEPT_COLUMNS, _RENEW_COLUMNS = 4, 200, 40
# Then its median over about an octave, so that a steady tone stays bright and does not fade.
_NEIGHBOUR_ROWS = 15
# Further than this below the loudest row, a row holds only that one's leakage.
_DEEPEST_DB = 100.0
# Noise flickers more in rows of few bins. A step is a row's flicker plus this.
_STEP_DB = 2.0
# The curve rises from this many steps under the background, and is half way up this far above.
_BLACK_STEPS, _HALF_STEPS = 1.3, 4.2
_SILENCE = 1e-30


class Contrast:
    """Gain changes no shade. Digital silence is black, and is not taken for the background."""

    def __init__(self) -> None:
        self._kept_db: Floats = np.zeros((0, ROWS), np.float32)
        self._floor_db: Floats = np.zeros(ROWS, np.float32)
        self._step_db: Floats = np.ones(ROWS, np.float32)
        self._seen = self._renew_at = 0

    def shades(self, power: Floats) -> Integers:
        """0 to 255 for each cell of the next (columns, ROWS)."""
        level_db = 10 * np.log10(np.maximum(power, _SILENCE))
        heard_db = level_db[power.max(axis=1) > _SILENCE]
        if len(heard_db):
            self._learn(heard_db)
        steps = np.maximum(0, (level_db - self._floor_db) / self._step_db + _BLACK_STEPS)
        # It never quite levels off, so faint and loud sounds both keep their shapes.
        rise = (steps / _HALF_STEPS) ** 2
        shades: Integers = (255 * rise / (1 + rise)).astype(np.uint8)
        return shades

    def _learn(self, level_db: Floats) -> None:
        chosen_db = level_db[-self._seen % _EVERY :: _EVERY]
        self._kept_db = np.concatenate([self._kept_db, chosen_db])[-_KEPT_COLUMNS:]
        self._seen += len(level_db)
        if self._seen < self._renew_at:
            return
        self._renew_at = self._seen + min(self._seen // 4, _RENEW_COLUMNS)
        ordered_db = np.sort(self._kept_db, axis=0)
        # The flicker is read below the median, where sounds do not reach.
        low_db, middle_db = ordered_db[len(ordered_db) // 4], ordered_db[len(ordered_db) // 2]
        floor_db = _among_neighbours(middle_db)
        self._floor_db = np.maximum(floor_db, floor_db.max() - _DEEPEST_DB)
        self._step_db = _among_neighbours(middle_db - low_db) + _STEP_DB


def _among_neighbours(rows: Floats) -> Floats:
    spans = sliding_window_view(np.pad(rows, _NEIGHBOUR_ROWS, "edge"), 2 * _NEIGHBOUR_ROWS + 1)
    return np.sort(spans, axis=1)[:, _NEIGHBOUR_ROWS]
