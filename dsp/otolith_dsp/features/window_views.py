"""The views of a window. Training and inference both get them from `compute_window_views`."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from otolith_dsp.arrays import Floats
from otolith_dsp.continuous.envelopes import transform_of
from otolith_dsp.continuous.windows import Window
from otolith_dsp.features import loudness, steadiness
from otolith_dsp.features.images import SIDE
from otolith_dsp.features.steadiness import Steadiness

# Steps of 4% and 9%, so that a change of speed moves a line or a rate by a cell or two.
_LOFAR_EDGES_HZ = np.unique(np.geomspace(10, 2600, 145).astype(int))
_DEMON_EDGES_HZ = np.geomspace(1, 80, 49)
_NOISE_EXCESS = 1.0  # which the strongest of a few cells of noise reaches


@dataclass(frozen=True)
class WindowView:
    """A model file records `settings`: raise the `revision` with any change to a view."""

    compute: Callable[[Steadiness], Floats]
    settings: dict[str, float] = field(default_factory=lambda: {"revision": 1})


def _specific_loudness(heard: Steadiness) -> Floats:
    window = heard.window
    # The filters are wide, so leakage matters less than the half of the sound that a taper wastes.
    bins = transform_of(window.waveform)[: len(window.spectrum)]
    below = np.cumsum(np.abs(bins) ** 2 * (window.spectrum > 0), dtype=np.float64)
    tops_hz = (np.arange(len(below)) + 0.5) * window.bin_hz
    powers = np.diff(np.interp(np.minimum(loudness.CELL_EDGES_HZ, heard.top_hz), tops_hz, below))
    return loudness.specific_loudness(loudness.at_listening_level(powers))


def _shrunk(values: Floats, edges: Floats) -> Floats:
    """The mean of the rows between each two edges, which may fall within a row."""
    rows = np.arange(len(values))
    shares = np.clip(
        np.minimum(edges[1:, None], rows + 1) - np.maximum(edges[:-1, None], rows), 0, 1
    )
    return np.asarray(np.einsum("ij,jk", shares, values) / (shares.sum(axis=1)[:, None] + 1e-9))


def _mel_image(heard: Steadiness) -> Floats:
    """(mel bands, time) log power about its mean, from 0 Hz to the top of the model's band."""
    hz, density = heard.bands.hz, heard.density
    top_mel = 2595 * math.log10(1 + heard.model_top_hz / 700)
    edges_hz = 700 * (10 ** (np.linspace(0, top_mel, SIDE + 1) / 2595) - 1)
    bands = _shrunk(density.T, np.interp(edges_hz, hz, np.arange(len(hz)) + 0.5))
    image = _shrunk(bands.T, np.linspace(0, len(density), SIDE + 1)).T
    is_heard = image > 0
    levels = np.log(image, where=is_heard, out=np.zeros_like(image))
    return np.asarray(levels - is_heard * levels.sum() / max(1, is_heard.sum()))


def _blurred_peaks(excess: Floats, edges: np.ndarray) -> Floats:
    peaks = np.maximum.reduceat(excess, np.minimum(edges, len(excess) - 1))[:-1]
    return np.convolve(np.maximum(peaks - _NOISE_EXCESS, 0), [0.3, 0.7, 1, 0.7, 0.3], "same")


def _lofar(heard: Steadiness) -> Floats:
    return _blurred_peaks(heard.line_excess, _LOFAR_EDGES_HZ)


def _demon(heard: Steadiness) -> Floats:
    edges = np.rint(_DEMON_EDGES_HZ / heard.window.bin_hz).astype(int) - heard.throb_start
    return np.concatenate([_blurred_peaks(row, np.maximum(edges, 0)) for row in heard.throb_excess])


WINDOW_VIEWS = {
    "loudness": WindowView(
        _specific_loudness, {"revision": 1, "listening_level_db": loudness.LISTENING_LEVEL_DB}
    ),
    "mel_image": WindowView(_mel_image),
    "lofar": WindowView(_lofar),
    "demon": WindowView(_demon),
    "shape": WindowView(steadiness.shape),
    "spectrum": WindowView(steadiness.spectrum),
    "ripple": WindowView(steadiness.ripple),
    "texture": WindowView(steadiness.texture),
    "lines": WindowView(steadiness.lines),
    "throb": WindowView(steadiness.throb),
    "extent": WindowView(steadiness.extent),
}


def compute_window_views(
    window: Window, names: Iterable[str], top_hz: float = steadiness.TOP_HZ
) -> dict[str, Floats]:
    """Each view as float32. Sound above `top_hz` is left out, so a higher rate changes nothing."""
    heard = Steadiness(window, top_hz)
    return {name: np.asarray(WINDOW_VIEWS[name].compute(heard), np.float32) for name in names}
