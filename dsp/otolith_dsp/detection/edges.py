"""Continues a stream past its ends, so that a sound at an edge is heard and the edge is not.

Padding with zeros or a reflection breaks every ship line and swell, and the break is a click.
Linear prediction carries them on and lets the rest fade.
"""

import numpy as np

from otolith_dsp.arrays import Floats
from otolith_dsp.compiling import kernel

# Enough poles for the colour and the strongest dozen lines of one level.
_ORDER = 32
# The predictor is fitted on so few hops that it does not ring at the pitch of an earlier call.
FITTED_HOPS = 4


@kernel
def _predict(forward: Floats, backward: Floats, weights: Floats, series: Floats) -> None:
    """Fit Burg's predictor, which is always stable, and run it over `series` past its seed."""
    order, count = len(weights) - 1, len(forward)
    weights[0] = 1.0
    for stage in range(1, order + 1):
        ahead, behind = forward[stage:], backward[: count - stage]
        cross, power = 0.0, 1e-300
        for index in range(len(ahead)):
            cross += ahead[index] * behind[index]
            power += ahead[index] ** 2 + behind[index] ** 2
        reflection = -2 * cross / power
        for index in range(len(ahead)):
            early, late = behind[index], ahead[index]
            ahead[index], behind[index] = late + reflection * early, early + reflection * late
        for index in range(stage // 2 + 1):
            near, far = weights[index], weights[stage - index]
            weights[index], weights[stage - index] = (
                near + reflection * far,
                far + reflection * near,
            )
    for index in range(order, len(series)):
        for lag in range(1, order + 1):
            series[index] -= weights[lag] * series[index - lag]


def continuation(samples: Floats, count: int) -> Floats:
    """The `count` samples most likely to follow these."""
    mean = samples.mean(dtype=np.float64)
    centred = samples.astype(np.float64) - mean
    order = min(_ORDER, len(samples) // 4)
    series = np.concatenate([centred[len(centred) - order :], np.zeros(count)])
    _predict(centred, centred.copy(), np.zeros(order + 1), series)
    return np.asarray(series[order:] + mean, np.float32)
