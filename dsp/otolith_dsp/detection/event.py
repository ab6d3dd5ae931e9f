"""What the detector finds."""

from dataclasses import dataclass

from otolith_dsp.sound import Sound


@dataclass(frozen=True)
class Event:
    """One version of one sound. Versions share a `number`, and the last of them is `final`."""

    number: int
    final: bool
    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    peak_hz: float
    snr_db: float
    clipped: bool
    click_count: int | None
    click_interval_s: float | None
    sound: Sound
