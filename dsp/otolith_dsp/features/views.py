"""The registry of views. Training and inference both get their features from `compute_views`."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otolith_dsp.arrays import Floats
from otolith_dsp.features import gabor, placement, slices
from otolith_dsp.sound import Sound

# A box that starts at 0 Hz still needs a logarithm.
_LEAST_HZ = 1.0


class _Grid:
    """The work that the views on one placement share."""

    def __init__(self, placed: placement.Placed) -> None:
        self.placed = placed

    @cached_property
    def slices(self) -> slices.Slices:
        return slices.model_slices(self.placed.samples)

    @cached_property
    def tracks(self) -> Floats:
        return slices.tracks(self.slices)


class Analysis:
    """One sound, and the intermediate results that have been asked of it so far."""

    def __init__(self, sound: Sound) -> None:
        self.sound = sound

    @cached_property
    def own(self) -> _Grid:
        return _Grid(placement.on_own_band(self.sound))

    @cached_property
    def paper(self) -> _Grid:
        return _Grid(placement.on_paper_grid(self.sound))

    @cached_property
    def band_power(self) -> Floats:
        """Whitened power in each bin of the sound's band."""
        band = self.sound.whitened(self.sound.bins(self.sound.low_hz, self.sound.high_hz))
        return np.square(np.abs(band), dtype=np.float64)


@dataclass(frozen=True)
class View:
    """A model file records `settings`, and is refused where they differ from these.

    So raise the `revision` among them with any change to a view that its constants do not show.
    """

    compute: Callable[[Analysis], Floats]
    settings: dict[str, float]


def _duration(analysis: Analysis) -> Floats:
    return np.array([math.log(analysis.sound.duration_s)])


def _box(analysis: Analysis) -> Floats:
    """What placing the grid on the sound takes away: its band and duration, as logarithms."""
    sound = analysis.sound
    running = np.cumsum(analysis.band_power)
    total = running[-1] if len(running) else 0.0
    # Quartiles of power hold still where the edges of a box move with the noise.
    quartiles = running.searchsorted((0.25 * total, 0.5 * total, 0.75 * total))
    hertz = [sound.low_hz, sound.high_hz, sound.high_hz - sound.low_hz]
    hertz += [sound.low_hz + int(index) / sound.span_s for index in quartiles]
    return np.log([*(max(hz, _LEAST_HZ) for hz in hertz), sound.duration_s])


def _contrast(analysis: Analysis) -> Floats:
    """How far the sound stands out from steady noise, which is what marks a false alarm.

    Whether there is a background; power and energy over it; peakiness in time and in frequency.
    """
    sound, power = analysis.sound, analysis.band_power
    total = float(power.sum())
    has_background = sound.noise_power is not None
    energy = max(total - len(power), 0.0) if has_background else 0.0
    cells = sound.duration_s * (sound.high_hz - sound.low_hz)
    squares = np.square(analysis.own.placed.samples)
    in_time = float(np.einsum("i,i", squares, squares)) / len(squares)
    in_frequency = float(np.einsum("i,i", power, power)) * len(power) / (total**2 or 1.0)
    return np.log1p([has_background, energy / max(cells, 1.0), energy, in_time, in_frequency])


def _grid_views(
    prefix: str, grid: Callable[[Analysis], _Grid], placed: dict[str, float]
) -> dict[str, View]:
    def wavelets(analysis: Analysis) -> Floats:
        waveform = grid(analysis).placed
        return gabor.gabor_coefficients(waveform.samples, waveform.finest_scale)

    sliced = placed | {
        "slices": slices.SLICES,
        "ar_order": slices.AR_ORDER,
        "floor_power": slices.FLOOR_POWER,
    }
    tracked = sliced | {"spectrum_points": slices.SPECTRUM_POINTS}
    views = {
        "gabor": View(wavelets, placed | {"reach": gabor.REACH}),
        "tracks": View(lambda analysis: grid(analysis).tracks, tracked),
        "cubic": View(lambda analysis: slices.cubic_fits(grid(analysis).tracks), tracked),
        "ar": View(lambda analysis: grid(analysis).slices.ar, sliced),
        "cepstra": View(lambda analysis: slices.cepstra(grid(analysis).slices), sliced),
    }
    return {prefix + name: view for name, view in views.items()}


_OWN = {
    "revision": 1,
    "band_margin": placement.BAND_MARGIN,
    "fewest_samples": placement.FEWEST_SAMPLES,
}
_PAPER = {"revision": 1, "rate_hz": placement.PAPER_RATE_HZ}

VIEWS: dict[str, View] = {
    **_grid_views("", lambda analysis: analysis.own, _OWN),
    **_grid_views("paper_", lambda analysis: analysis.paper, _PAPER),
    "duration": View(_duration, {"revision": 1}),
    "box": View(_box, {"revision": 1}),
    "contrast": View(_contrast, _OWN),
}


def compute_views(sound: Sound, names: Iterable[str]) -> dict[str, Floats]:
    """The named views of a sound, as float32 arrays whose shapes do not depend on the sound."""
    analysis = Analysis(sound)
    return {name: VIEWS[name].compute(analysis).astype(np.float32) for name in names}
