"""Carries a sound on past its end, so that a transform meets no step or kink there.

A mirror would keep the energy, but breaks a loud tone's phase and spills it into quiet bands.
So only what cannot be predicted is mirrored, and the predictor rings on from the last samples.
"""

import numpy as np
from scipy.linalg.lapack import dtbtrs

from otolith_dsp.arrays import Floats

# Enough for a dozen loud tones on a sloping floor, learnt from this many samples.
_ORDER, _LEARNT_SAMPLES = 32, 4096
# What is left below this share of the energy is rounding, and fitting it would be unstable.
_ROUNDING = 1e-13
# A prediction this much stronger than the sound that it stands for has failed.
_MOST_ENERGY_RATIO = 2.0


def following(samples: Floats, count: int) -> Floats:
    """`count` more of (channels, frames)."""
    recent = samples[:, -max(_LEARNT_SAMPLES, count + _ORDER) :].astype(float)
    return np.array([_continued(channel, count) for channel in recent], np.float32)


def preceding(samples: Floats, count: int) -> Floats:
    return following(samples[:, ::-1], count)[:, ::-1]


def _continued(samples: Floats, count: int) -> Floats:
    offset = samples.mean()
    samples = samples - offset
    whitener = _burg(samples[-_LEARNT_SAMPLES:])
    order = len(whitener) - 1
    mirrored = _mirrored(samples, count)
    drive = _mirrored(np.convolve(samples[-count - order :], whitener, "valid"), count)
    if order:
        drive[:order] -= np.convolve(samples[-order:], whitener)[order:][:count]
    # A recursive filter is a banded system, and scipy.signal would take a second to import.
    continued, _ = dtbtrs(np.tile(whitener, (count, 1)).T, drive, uplo="L", diag="U")
    usual = max(np.square(mirrored).mean(), np.square(samples).mean())
    is_sane = np.square(continued).mean() <= _MOST_ENERGY_RATIO * usual
    return np.asarray(offset + (continued if is_sane else mirrored))


def _mirrored(samples: Floats, count: int) -> Floats:
    return np.resize(np.concatenate([samples[::-1], samples]), count)


def _burg(samples: Floats) -> Floats:
    """The filter that whitens them. Burg's method needs no taper, and its inverse is stable."""
    whitener = np.zeros(_ORDER + 1)
    whitener[0], order = 1, 0
    forward, backward = samples[1:], samples[:-1]
    least = _ROUNDING * (samples @ samples)
    while order < min(_ORDER, len(samples) // 4):
        energy = forward @ forward + backward @ backward
        if energy <= least:
            break
        reflection = -2 * (forward @ backward) / energy
        order += 1
        whitener[: order + 1] += reflection * whitener[order::-1]
        forward, backward = (
            (forward + reflection * backward)[1:],
            (backward + reflection * forward)[:-1],
        )
    return whitener[: order + 1]
