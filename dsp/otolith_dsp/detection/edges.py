"""Continues a stream past its ends, so that a sound at an edge is heard and the edge is not.

Padding with zeros or a reflection breaks every ship line and swell, and the break is a click.
Linear prediction carries them on and lets the rest fade.
"""

from otolith_dsp.arrays import Floats, Record, Records
from otolith_dsp.compiling import helper, kernel
from otolith_dsp.detection.ring import DECIMATION, FILTER_REACH, MIRROR, fill_level
from otolith_dsp.detection.state import MAX_HOP

# Enough poles for the colour and the strongest dozen lines of one level.
_ORDER = 32
# The predictor is fitted on so few hops that it does not ring at the pitch of an earlier call.
_FITTED_HOPS = 4
SCRATCH_SHAPE = (4, _FITTED_HOPS * MAX_HOP)


@helper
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
    for lag in range(order):
        forward[lag] = -weights[order - lag]  # oldest first, so that the sum below vectorises
    for index in range(len(series) - order):
        past, total = series[index:], 0.0
        for lag in range(order):
            total += forward[lag] * past[lag]
        past[order] = total


@helper
def _continue(ring: Floats, level: Record, edge: int, way: int, scratch: Floats) -> None:
    """Write the likeliest samples from `edge` on, going forward (`way` 1) or backward (-1)."""
    fitted, mask = min(level.written, _FITTED_HOPS * level.hop), level.ring_size - 1
    order, own = min(_ORDER, fitted // 4), ring[level.ring_offset :]
    forward, backward, weights = scratch[0][:fitted], scratch[1][:fitted], scratch[2][: order + 1]
    series = scratch[3][: order + 2 * level.hop + 2 * FILTER_REACH]
    mean = 0.0
    for index in range(fitted):
        forward[index] = own[(edge + way * (index - fitted)) & mask]
        mean += forward[index]
    mean /= max(fitted, 1)
    for index in range(fitted):
        forward[index] = backward[index] = forward[index] - mean
    for index in range(order):
        series[index], weights[index + 1] = forward[fitted - order + index], 0.0
    _predict(forward, backward, weights, series)
    for index in range(len(series) - order):
        at = (edge + way * index) & mask
        own[at] = series[order + index] + mean
        if at < MIRROR:
            own[at + level.ring_size] = own[at]


@kernel
def extend(
    streams: Records, levels: Records, ring: Floats, scratch: Floats, start: bool, end: bool
) -> None:
    """Continue each level before the stream's `start`, past its `end`, or both.

    It is one kernel because a recorder's short files each pay for both. `scratch` is float64.
    """
    for index in range(len(levels)):
        level = levels[index]
        if index:
            following = (levels[index - 1].written - FILTER_REACH) // DECIMATION
            fill_level(streams, levels, ring, index, level.length if end else following)
        if start:
            _continue(ring, level, -1, -1, scratch)
        if end:
            _continue(ring, level, level.written, 1, scratch)
