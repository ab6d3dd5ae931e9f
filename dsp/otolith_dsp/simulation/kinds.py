"""Every kind of sound that the simulator makes, with its label and the band it needs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.random import Generator

from otolith_dsp.arrays import Floats
from otolith_dsp.errors import OtolithError
from otolith_dsp.simulation import fishes, machines, mammals
from otolith_dsp.simulation.synthesis import USABLE_SHARE_OF_RATE, unit

_MARGIN_FRAMES = 64  # of silence either side, so that a resampler's ringing is not cut off


@dataclass(frozen=True)
class Kind:
    """A source of sound. It is synthesised at its own rate, whatever rate will record it."""

    label: str
    synthesise: Callable[[Generator, int], Floats]
    own_rate_hz: int
    needs_hz: int  # a recording that stops short of this misses the main part of the sound

    @property
    def lowest_rate_hz(self) -> int:
        return int(np.ceil(self.needs_hz / USABLE_SHARE_OF_RATE))

    def make(self, rng: Generator, rate_hz: int) -> Floats:
        """One instance at its source: mono float32 with a peak of 1, less what would alias."""
        margin = _MARGIN_FRAMES * self.own_rate_hz // min(rate_hz, self.own_rate_hz)
        samples = np.pad(self.synthesise(rng, self.own_rate_hz).astype(np.float32), margin)
        return unit(soxr.resample(samples, self.own_rate_hz, rate_hz))


_PAPER = {
    "seismic": Kind("seismic", machines.seismic, 500, 50),
    "cowfish": Kind("fish", fishes.cowfish, 4000, 400),
    "pilot_whale": Kind("toothed_whale", mammals.pilot_whale, 48_000, 6000),
    "sperm_whale": Kind("toothed_whale", mammals.sperm_whale, 64_000, 3500),
    "toadfish": Kind("fish", fishes.toadfish, 4000, 400),
    "triggerfish": Kind("fish", fishes.triggerfish, 32_000, 400),
    "cw": Kind("sonar", machines.cw, 16_000, 4600),
    "lfm": Kind("sonar", machines.lfm, 16_000, 5400),
    "can": Kind("unknown", machines.can, 32_000, 2500),
    "balloon": Kind("impulse", machines.balloon, 32_000, 400),
    "hull_popping": Kind("unknown", machines.hull_popping, 12_000, 800),
    "hammer": Kind("impulse", machines.hammer, 48_000, 1800),
    "rocket": Kind("unknown", machines.rocket, 48_000, 1800),
    "whistle_rocket": Kind("unknown", machines.whistle_rocket, 48_000, 4400),
}
PAPER_KINDS = tuple(_PAPER)

KINDS = _PAPER | {
    "humpback": Kind("baleen_whale", mammals.humpback, 12_000, 1800),
    "humpback_whup": Kind("baleen_whale", mammals.humpback_whup, 4000, 450),
    "right_whale_upcall": Kind("baleen_whale", mammals.right_whale_upcall, 2000, 300),
    "fin_whale": Kind("baleen_whale", mammals.fin_whale, 500, 40),
    "blue_whale_a": Kind("baleen_whale", mammals.blue_whale_a, 500, 100),
    "blue_whale_b": Kind("baleen_whale", mammals.blue_whale_b, 500, 60),
    "blue_whale_d": Kind("baleen_whale", mammals.blue_whale_d, 500, 110),
    "sei_whale": Kind("baleen_whale", mammals.sei_whale, 500, 110),
    "minke_boing": Kind("baleen_whale", mammals.minke_boing, 8000, 1800),
    "minke_pulse_train": Kind("baleen_whale", mammals.minke_pulse_train, 2000, 400),
    "gray_whale_knocks": Kind("baleen_whale", mammals.gray_whale_knocks, 8000, 850),
    "gray_whale_moan": Kind("baleen_whale", mammals.gray_whale_moan, 2000, 300),
    "dolphin_whistle": Kind("toothed_whale", mammals.dolphin_whistle, 96_000, 14_000),
    "dolphin_clicks": Kind("toothed_whale", mammals.dolphin_clicks, 384_000, 19_000),
    "dolphin_burst_pulse": Kind("toothed_whale", mammals.dolphin_burst_pulse, 384_000, 19_000),
    "orca_call": Kind("toothed_whale", mammals.orca_call, 48_000, 3500),
    "porpoise_clicks": Kind("toothed_whale", mammals.porpoise_clicks, 384_000, 144_000),
    "seal_bark": Kind("pinniped", mammals.seal_bark, 12_000, 900),
    "fish_grunt": Kind("fish", fishes.grunt, 8000, 450),
    "fish_knocks": Kind("fish", fishes.knocks, 8000, 850),
    "fish_pulse_train": Kind("fish", fishes.pulse_train, 8000, 700),
    "fish_hum": Kind("fish", fishes.hum, 4000, 420),
    "grouper": Kind("fish", fishes.grouper, 2000, 200),
    "shrimp_snap": Kind("snapping_shrimp", fishes.shrimp_snap, 384_000, 7000),
    "shrimp_crackle": Kind("snapping_shrimp", fishes.shrimp_crackle, 384_000, 7000),
    "echosounder": Kind("sonar", machines.echosounder, 64_000, 19_500),
    "fish_finder": Kind("sonar", machines.fish_finder, 192_000, 57_500),
    "pinger": Kind("sonar", machines.pinger, 48_000, 16_500),
    "mid_frequency_sonar": Kind("sonar", machines.mid_frequency_sonar, 32_000, 9000),
    "low_frequency_sonar": Kind("sonar", machines.low_frequency_sonar, 8000, 1800),
    "explosion": Kind("impulse", machines.explosion, 48_000, 450),
    "airgun": Kind("impulse", machines.airgun, 4000, 250),
    "pile_strike": Kind("impulse", machines.pile_strike, 32_000, 450),
    "mooring_knock": Kind("self_noise", machines.mooring_knock, 24_000, 450),
    "mooring_thump": Kind("self_noise", machines.mooring_thump, 2000, 100),
    "mooring_strum": Kind("self_noise", machines.mooring_strum, 1000, 100),
    "chain_clank": Kind("self_noise", machines.chain_clank, 48_000, 3600),
}


def check_carried(name: str, rate_hz: int) -> None:
    """Refuse a name that is no kind, or a kind that lies above what this rate can record."""
    if name not in KINDS:
        raise OtolithError(f"no kind of sound is called {name!r}; choose from {', '.join(KINDS)}")
    lowest_hz = KINDS[name].lowest_rate_hz
    if rate_hz < lowest_hz:
        raise OtolithError(
            f"{name} needs a sample rate of at least {lowest_hz} Hz, not {rate_hz} Hz"
        )
