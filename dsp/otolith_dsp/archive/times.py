"""When a recording began."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Clocks:
    """What the user says of recorders' clocks: how names spell a time, and in which zone."""

    time_format: str | None = None
    timezone: str | None = None
