"""The levels that a sound stays under for given shares of the time."""

import numpy as np

from otolith_dsp.arrays import Floats

PERCENTS = (1, 5, 10, 25, 50, 75, 90, 95, 99)


def percentiles_db(levels_db: Floats, seconds: Floats, interval_s: float) -> Floats:
    """At `PERCENTS`, of levels that each held for `seconds`; the longest interval is `interval_s`.

    Each is the mean over one interval's worth of the sorted time. With equal intervals that is
    numpy's interpolated percentile, and a short one counts for only as long as it lasted.
    """
    order = np.argsort(levels_db)
    elapsed_s = np.append(0, np.cumsum(seconds[order]))
    areas = np.append(0, np.cumsum((levels_db * seconds)[order]))
    width_s = min(interval_s, elapsed_s[-1])
    starts_s = np.array(PERCENTS) / 100 * (elapsed_s[-1] - width_s)
    below, above = (np.interp(at_s, elapsed_s, areas) for at_s in (starts_s, starts_s + width_s))
    return np.asarray((above - below) / width_s)


def mean_db(levels_db: Floats, seconds: Floats) -> float:
    """Of the power, and so the equivalent continuous level."""
    return float(10 * np.log10(np.average(10 ** (levels_db / 10), weights=seconds)))
