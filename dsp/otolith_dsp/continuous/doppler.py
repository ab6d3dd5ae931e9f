"""The Doppler shift of a straight passage, fitted to the tracks of its lines."""

from dataclasses import dataclass

import numpy as np

from otolith_dsp.arrays import Floats, Integers
from otolith_dsp.continuous.noise import around, vertex

_PEAK_RATIO = 7.0  # noise reaches this in one bin of a thousand
_PEAKS_A_SLICE = 24
_STEP_HZ, _STEP_SHARE = 0.3, 0.003  # how far a line may move from one slice to the next
_SHORTEST_TRACK = 4
_FASTEST = 0.014  # of the speed of sound, which is 40 knots
_CROSSINGS_S = np.geomspace(2.5, 160, 16)  # the nearest range over the speed
_OFFSETS_S = np.arange(-20, 20.1, 1.0)  # of the closest point from the loudest
_USUAL_OFFSET_S = 4.0
_BEST_ERROR_HZ = 0.02  # no line is steadier, so no one line outvotes the rest
_ROUNDS = 3
_LEAST_GAIN = 25.0  # in chi-squared, below which the lines are taken as steady


@dataclass(frozen=True)
class Doppler:
    mach: float = 0.0
    closest_s: float = 0.0
    crossing_s: float = 1.0

    def ratio(self, times_s: Floats) -> Floats:
        """The pitch heard at these times over the pitch sent."""
        past_s = times_s - self.closest_s
        return np.asarray(1 - self.mach * past_s / np.hypot(past_s, self.crossing_s))

    def sent_s(self, times_s: Floats) -> Floats:
        """When what is heard at these times left the ship, but for a constant."""
        return np.asarray(times_s - self.mach * np.hypot(times_s - self.closest_s, self.crossing_s))


def _tracks(ratios: Floats, bin_hz: float) -> tuple[Integers, Integers, Floats, Floats]:
    """The track, slice, frequency and strength of each peak that lasts through a few slices."""
    flat, width = ratios.ravel(), ratios.shape[1]
    places = np.flatnonzero(flat > _PEAK_RATIO)
    places = places[around(flat, places, 2).argmax(axis=1) == 2]
    slices, bins = np.divmod(places, width)
    hz, strengths = (bins + vertex(around(flat, places, 1))) * bin_hz, flat[places]
    tracks = np.arange(len(places))
    before = tracks[:0]
    for own in np.split(tracks.copy(), np.searchsorted(slices, np.arange(1, len(ratios)))):
        now = own[np.argsort(-strengths[own])[:_PEAKS_A_SLICE]]
        if len(now) and len(before):
            steps_hz = np.abs(hz[now, None] - hz[before])
            nearest = steps_hz.argmin(axis=1)
            linked = steps_hz.argmin(axis=0)[nearest] == np.arange(len(now))
            linked &= steps_hz.min(axis=1) < _STEP_HZ + _STEP_SHARE * hz[now]
            tracks[now[linked]] = tracks[before[nearest[linked]]]
        before = now
    kept = np.bincount(tracks)[tracks] >= _SHORTEST_TRACK
    return np.unique(tracks[kept], return_inverse=True)[1], slices[kept], hz[kept], strengths[kept]


def fit_doppler(ratios: Floats, bin_hz: float, times_s: Floats) -> Doppler:
    """From (slices, bins) powers over the noise, at times counted from the loudest moment."""
    if len(ratios) < _SHORTEST_TRACK:
        return Doppler()
    tracks, slices, hz, strengths = _tracks(ratios, bin_hz)
    if not len(tracks):
        return Doppler()
    pitches, trust = np.zeros((2, tracks.max() + 1, len(ratios)))
    pitches[tracks, slices] = np.log(hz)
    trust[tracks, slices] = hz**2 / (_BEST_ERROR_HZ**2 + bin_hz**2 / strengths)
    closest_s, crossing_s = (each.ravel() for each in np.meshgrid(_OFFSETS_S, _CROSSINGS_S))
    past_s = (times_s - closest_s[:, None]).astype(np.float32)
    curves = -past_s / np.sqrt(past_s**2 + crossing_s[:, None].astype(np.float32) ** 2)

    def centred(values: Floats, weights: Floats) -> Floats:
        return np.asarray(values - ((values * weights).sum(1) / weights.sum(1))[:, None])

    # Each track has its own unknown pitch, and for each curve the best speed has a closed form.
    # Tracks and points that fit badly, such as a whale's or the mains', then count for less.
    weights, fitted = trust, Doppler()
    for _ in range(_ROUNDS):
        pull = (weights * centred(pitches, weights)).sum(axis=0)
        coupling = np.diag(weights.sum(axis=0))
        coupling -= np.einsum("ji,jk->ik", weights / weights.sum(axis=1)[:, None], weights)
        along = np.einsum("hi,i->h", curves, pull)
        spread = np.einsum("hk,hk->h", np.einsum("hi,ik->hk", curves, coupling), curves)
        machs = np.clip(along / np.maximum(spread, 1), 0, _FASTEST)
        gains = machs * (2 * along - machs * spread)
        best = np.argmax(gains - (closest_s / _USUAL_OFFSET_S) ** 2)
        if gains[best] < _LEAST_GAIN:
            return Doppler()
        fitted = Doppler(float(machs[best]), float(closest_s[best]), float(crossing_s[best]))
        misfits = trust * centred(pitches - machs[best] * curves[best], weights) ** 2
        usual = misfits.sum(axis=1) / (trust > 0).sum(axis=1)
        weights = trust / (1 + misfits / 4) / np.maximum(usual, 1)[:, None]
    return fitted
