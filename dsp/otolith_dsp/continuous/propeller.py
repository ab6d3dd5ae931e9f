"""Shaft and blade rates, read from the harmonic lines of a DEMON spectrum."""

from collections.abc import Sequence

import numpy as np

from otolith_dsp.arrays import Floats
from otolith_dsp.continuous.demon import Demon
from otolith_dsp.continuous.noise import around, middle, surprise

_FASTEST_SHAFT_HZ = 40.0  # 2400 turns a minute
_SLOWEST_BLADES_HZ = 4.0
_BLADES = range(3, 8)
# Surprises, in nats. The first line may be anywhere in any band; the rest have known places.
_FIRST_SURPRISE = 20.0
_NEXT_SURPRISE = 7.0
_LINE_COST = 2.5  # the surprise at which a line is as likely there as not
# By how much a slower shaft must explain the lines better: if it makes the highest line its
# blade rate, and if not.
_LIKELY_MARGIN, _MARGIN = 2.5, 6.0
# How often the first, the second and each later harmonic of a shaft's rate shows.
_SHOWING = np.array([0.9, 0.4] + [0.12] * 14)
_NUMBERS = np.arange(1, len(_SHOWING) + 1)
_DEEP_RATIO = 150.0  # beside a line this far over the noise, a shaft's would show if it had one
_EVEN_SHARE = 0.25
_MOST_EVEN_LINES = 12
_SAME_LINE_HZ = 0.2


def read_rates(demon: Demon, lines_hz: Sequence[float]) -> tuple[float | None, float | None]:
    """The shaft rate and the blade rate in hertz, each None unless the spectrum shows it."""
    highest_hz, height = demon.highest()
    if surprise(np.array(height), demon.looks) < _FIRST_SURPRISE or _is_pulsed(demon, height):
        return None, None
    order = _order(demon, highest_hz)
    harmonics_hz = highest_hz / order * _NUMBERS
    comb = demon.heights(harmonics_hz)
    shown = surprise(comb, demon.looks) > _NEXT_SURPRISE
    shown[order - 1] = True
    # A high harmonic is as sharp as a low one, and so fixes the rate better.
    rates_hz = [demon.refined_hz(hz) for hz in harmonics_hz[shown]] / _NUMBERS[shown]
    base_hz = float(np.average(rates_hz, weights=((1 + comb) * _NUMBERS**2)[shown]))
    if base_hz > _FASTEST_SHAFT_HZ:
        return None, base_hz
    if blades := _blades(comb, shown):
        return base_hz, base_hz * blades
    if order > 2 or base_hz < _SLOWEST_BLADES_HZ:
        return base_hz, None
    # One falling series. A propeller also sounds its blade rate as a tone, but not its shaft's.
    is_tone = (np.abs(np.subtract.outer(lines_hz, base_hz * _NUMBERS[:2])) < _SAME_LINE_HZ).any()
    is_clear = order == 2 or comb[0] > _DEEP_RATIO or shown[:4].all()
    return (base_hz, None) if is_clear and not is_tone else (None, base_hz)


def _is_pulsed(demon: Demon, height: float) -> bool:
    """Pings and clicks give many lines of one height, where a propeller's soon fall away."""
    places = np.flatnonzero(demon.ratios > _EVEN_SHARE * height)
    places = places[around(demon.ratios, places, 3).argmax(axis=1) == 3]
    surprises = surprise(demon.heights(places * demon.bin_hz), demon.looks)
    return int(np.count_nonzero(surprises > _NEXT_SURPRISE + 1)) > _MOST_EVEN_LINES


def _order(demon: Demon, highest_hz: float) -> int:
    """Which harmonic of the shaft's rate the highest line is, judged by the other lines."""
    orders = np.arange(1, max(1, min(2 * _BLADES[-1], int(highest_hz / demon.lowest_hz))) + 1)
    combs = demon.heights(highest_hz / orders[:, None] * _NUMBERS)
    surprises = surprise(combs, demon.looks)
    odds = np.logaddexp(np.log(1 - _SHOWING), np.log(_SHOWING) + surprises - _LINE_COST)
    scores = np.where(_NUMBERS % orders[:, None] == 0, 0, odds).sum(axis=1)
    margins = np.where(np.isin(orders, _BLADES), _LIKELY_MARGIN, _MARGIN)
    if _blades(combs[0], surprises[0] > _NEXT_SURPRISE):
        margins += _MARGIN  # the highest line is already the shaft of a whole propeller
    # Beyond any count of blades, it can only be twice a blade rate that shows as well.
    is_doubled = (orders % 2 == 0) & (surprises[orders - 1, orders // 2 - 1] > _NEXT_SURPRISE)
    margins[(orders > _BLADES[-1]) & ~is_doubled] = np.inf
    margins[0] = 0
    best = int(orders[(scores - margins).argmax()])
    simpler = (
        (best % orders == 0)
        & (orders > 1)
        & (margins < np.inf)
        & (scores > scores[best - 1] - _MARGIN)
    )
    return int(orders[simpler][0]) if simpler.any() else best


def _blades(comb: Floats, shown: np.ndarray) -> int | None:
    """The harmonic that stands out of the shaft's falling series."""
    usual = middle(comb[1 : _BLADES[-1] + 1])
    raised = [
        number
        for number in _BLADES
        if shown[number - 1] and comb[number - 1] > max(comb[number], comb[number - 2], usual)
    ]
    if not raised:
        return None
    highest = max(raised, key=lambda number: comb[number - 1])
    # Three blades may sound strongest at twice their rate, and then show at three times it too.
    return 3 if highest == 6 and 3 in raised and shown[8] and comb[2] > comb[5] / 4 else highest
