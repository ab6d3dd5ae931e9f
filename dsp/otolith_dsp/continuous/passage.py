"""What the windows of one long sound add up to: its loudest moment, band, levels and signature."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from otolith_dsp.arrays import Floats
from otolith_dsp.continuous.demon import demon_of, read_rates
from otolith_dsp.continuous.frames import Frames, Layout
from otolith_dsp.continuous.lofar import find_lines
from otolith_dsp.continuous.noise import TINY, middle
from otolith_dsp.continuous.windows import Window, waveform_of

_TICK_FRAMES = 8  # the spectrum is remembered every two seconds
_GROUP_BANDS = 4  # a third of an octave
_MEDIAN_TICKS = 19  # over twice the longest call of a whale
_STRETCH_FRAMES = 240  # the signature is read from the loudest minute
# The loudest moment is known only some time later, so sound is held for longer than that.
_HELD_FRAMES = (480, 720)
_QUIET_SHARE = 0.1  # of a passage, which stands in for its background
_RISEN_RATIO = 1.6  # of a band's mean to its background, above what wandering noise gives
_FEWEST_RISEN_BANDS = 3
_BAND_SHARES = (0.005, 0.995)
_TIME_SHARES = (0.05, 0.95)

_Signature = tuple[tuple[float, ...], float | None, float | None]


@dataclass(frozen=True)
class Summary:
    """Levels are in dBFS. The last three are empty or None where there is no evidence."""

    loudest_s: float
    low_hz: float
    high_hz: float
    peak_hz: float
    snr_db: float
    clipped: bool
    spl_db: float
    peak_db: float
    sel_db: float
    lines_hz: tuple[float, ...] = ()
    shaft_hz: float | None = None
    blade_hz: float | None = None


class Passage:
    """Takes consecutive windows of one channel. `before` are a few from before the sound began.

    It keeps three minutes of frames and the loudest minute, and a coarse spectrum of the rest.
    """

    def __init__(self, before: Sequence[Window] = ()) -> None:
        means = [
            window.band_density.mean(axis=0) for window in before if window.frames.sounding.all()
        ]
        self._before = middle(np.transpose(means)) if means else None
        self._held: list[Frames] = []
        self._held_from = self._next = 0  # frames of the run
        self._ticked = 0  # how many of the held frames are in `_ticks`
        self._ticks: list[Floats] = []
        self._tick_frames: list[Floats] = []  # the middle of each, and how many frames it has
        self._peak, self._clipped = 0.0, False
        self._stretch: tuple[int, Frames] | None = None
        self._signed: tuple[tuple[int, int, float], _Signature] | None = None

    def add(self, window: Window) -> None:
        if not self._held:
            self._layout: Layout = window.layout
            self._held_from = self._next = window.first_frame
        elif window.first_frame > self._next:
            # Nothing was heard in between, and what is held cannot be joined to what comes.
            self._keep_loudest(self._loudest_frame(*self._spectra(closing=True)))
            self._held, self._ticked = [], 0
            self._held_from = self._next = window.first_frame
        fresh = window.frames[self._next - window.first_frame :]
        self._held.append(fresh)
        self._next += len(fresh)
        if self._next - self._held_from > _HELD_FRAMES[1]:
            self._keep_loudest(self._loudest_frame(*self._spectra()))
            dropped = self._next - self._held_from - _HELD_FRAMES[0]
            self._held = [self._held[0][dropped:]]
            self._held_from, self._ticked = self._held_from + dropped, self._ticked - dropped

    def summary(self, with_signature: bool) -> Summary:
        """Of the windows so far, of which there must be one. Asking changes no later answer."""
        layout = self._layout
        spectra, (middles, counts) = self._spectra()
        loudest = self._loudest_frame(spectra, np.array([middles, counts]))
        mean = np.average(spectra, axis=0, weights=counts)
        background = self._background(spectra, mean)
        own = np.where(mean > _RISEN_RATIO * background, mean - background, 0)
        if np.count_nonzero(own) < _FEWEST_RISEN_BANDS:
            own = mean  # it never changed, so all that is heard is the sound
        band = _middle_share(own * layout.band_widths_hz, _BAND_SHARES)
        widths_hz = layout.band_widths_hz[band]
        energies = np.einsum("tb,b->t", spectra[:, band], widths_hz) * counts * layout.hop_s
        during = _middle_share(energies, _TIME_SHARES)
        power, noise = ((each[band] * widths_hz).sum() for each in (mean, background))
        low_hz, high_hz = np.clip(
            layout.band_edges_hz[[band.start, band.stop]], layout.low_hz, layout.high_hz
        ).tolist()
        peak_hz = layout.band_hz[band][own[band].argmax()]
        return Summary(
            loudest * layout.hop_s,
            low_hz,
            high_hz,
            float(np.clip(peak_hz, low_hz, high_hz)),
            _db(power) - _db(noise),
            self._clipped,
            _db(energies[during].sum() / (counts[during].sum() * layout.hop_s)),
            _db(self._peak**2),
            _db(energies.sum()),
            *(self._signature(loudest) if with_signature else ((), None, None)),
        )

    def _spectra(self, *, closing: bool = False) -> tuple[Floats, Floats]:
        """(ticks, bands) mean densities so far, and (2, ticks): their middles and lengths in frames."""
        if len(self._held) > 1:
            self._held = [Frames.join(self._held)]
        fresh = self._held[0][self._ticked :]
        ticks, places = self._ticks.copy(), self._tick_frames.copy()
        if len(fresh):
            lowest, mean, highest = fresh.extremes.T
            self._peak = max(self._peak, float(np.maximum(highest - mean, mean - lowest).max()))
            self._clipped |= fresh.clipped
            firsts = np.arange(0, len(fresh), _TICK_FRAMES)
            counts = np.diff(firsts, append=len(fresh))
            ticks.append(
                np.add.reduceat(fresh.band_density, firsts) / counts[:, None].astype(np.float32)
            )
            places.append(np.array([self._next - len(fresh) + firsts + counts / 2, counts]))
            whole = len(firsts) if closing else len(fresh) // _TICK_FRAMES
            self._ticks.append(ticks[-1][:whole])
            self._tick_frames.append(places[-1][:, :whole])
            self._ticked += int(counts[:whole].sum())
        return np.concatenate(ticks), np.concatenate(places, axis=1)

    def _loudest_frame(self, spectra: Floats, places: Floats) -> float:
        """Where the level is greatest, once each band is rid of what does not last."""
        powers = spectra * self._layout.band_widths_hz.astype(np.float32)
        groups = np.add.reduceat(powers, np.arange(0, powers.shape[1], _GROUP_BANDS), axis=1).T
        reach = min(_MEDIAN_TICKS // 2, len(spectra) // 4)
        # Mirrored, so that a bang at either end does not last.
        padded = np.pad(groups, ((0, 0), (reach, reach)), "reflect")
        lasting = middle(sliding_window_view(padded, 2 * reach + 1, axis=1)).sum(axis=0)
        # The median leaves a flat top, and a taper as long finds its middle.
        taper = np.hanning(2 * reach + 5)[1:-1]
        level = np.convolve(np.pad(lasting, reach + 1, "symmetric"), taper, "valid")
        return float(places[0, level.argmax()])

    def _background(self, spectra: Floats, mean: Floats) -> Floats:
        """The spectrum from before the sound, or from its quietest part if that is lower."""
        parts = np.array_split(spectra, max(1, min(round(1 / _QUIET_SHARE), len(spectra) // 3)))
        means = np.array([part.mean(axis=0) for part in parts if part.all()] or [mean])
        quiet = means[np.log(means + TINY).sum(axis=1).argmin()]
        if self._before is not None and np.log((self._before + TINY) / (quiet + TINY)).sum() < 0:
            quiet = self._before
        return np.asarray(np.minimum(quiet, mean))

    def _cut(self, loudest: float) -> tuple[int, Frames]:
        """The minute about the loudest frame, or the one kept before if it is no longer held."""
        held = self._held[0]
        start = round(loudest) - _STRETCH_FRAMES // 2 - self._held_from
        if start < 0 and self._stretch is not None:
            first, frames = self._stretch
            if loudest < self._held_from or first <= loudest < first + len(frames):
                return self._stretch
        start = max(0, min(start, len(held) - _STRETCH_FRAMES))
        return self._held_from + start, held[start : start + _STRETCH_FRAMES]

    def _keep_loudest(self, loudest: float) -> None:
        first, frames = self._cut(loudest)
        self._stretch = first, Frames.join([frames])  # a copy, which lets the rest go

    def _signature(self, loudest: float) -> _Signature:
        first, frames = self._cut(loudest)
        key = first, len(frames), loudest
        if self._signed is None or self._signed[0] != key:
            loudest_s = float(np.clip(loudest - first, 0, len(frames))) * self._layout.hop_s
            waveform = waveform_of(frames)
            lines_hz, doppler = find_lines(self._layout, waveform, loudest_s)
            demon = demon_of(self._layout, frames, waveform, doppler, loudest_s)
            shaft_hz, blade_hz = read_rates(demon, lines_hz) if demon else (None, None)
            self._signed = key, (tuple(lines_hz), shaft_hz, blade_hz)
        return self._signed[1]


def _middle_share(amounts: Floats, shares: tuple[float, float]) -> slice:
    total = np.cumsum(amounts, dtype=np.float64)
    first, last = np.searchsorted(total, total[-1] * np.array(shares)).tolist()
    return slice(first, last + 1)


def _db(power: float) -> float:
    return float(10 * np.log10(max(power, TINY)))
