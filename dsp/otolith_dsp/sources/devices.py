"""The computer's sound inputs, as PortAudio lists them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from otolith_dsp.errors import OtolithError


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    interface: str
    channel_count: int
    default_rate_hz: float
    default: bool


def portaudio() -> Any:
    """The sounddevice module. Only live capture needs it, and its library may be missing."""
    try:
        import sounddevice
    except OSError as error:
        raise OtolithError(
            "live capture needs the PortAudio library: install it with"
            " 'sudo apt install libportaudio2' (Debian, Ubuntu, Raspberry Pi OS)"
            " or 'sudo dnf install portaudio' (Fedora)"
        ) from error
    return sounddevice


def input_devices() -> list[Device]:
    sounddevice = portaudio()
    return [
        Device(
            index=device["index"],
            name=device["name"],
            interface=sounddevice.query_hostapis(device["hostapi"])["name"],
            channel_count=device["max_input_channels"],
            default_rate_hz=device["default_samplerate"],
            default=device["index"] == sounddevice.default.device[0],
        )
        for device in sounddevice.query_devices()
        if device["max_input_channels"]
    ]


def choose_device(wanted: str, devices: Sequence[Device]) -> Device:
    """By index, whole name or part of a name, in any letter case."""
    if not devices:
        raise OtolithError("no sound input was found on this computer")
    if wanted.isdecimal():
        matches = [device for device in devices if device.index == int(wanted)]
    else:
        matches = [device for device in devices if wanted.casefold() in device.name.casefold()]
        matches = [device for device in matches if len(device.name) == len(wanted)] or matches
    if len(matches) == 1:
        return matches[0]
    choices = "; ".join(f"{d.index}: {d.name} ({d.interface})" for d in matches or devices)
    if matches:
        raise OtolithError(f"several sound inputs match {wanted!r}; give an index from {choices}")
    raise OtolithError(f"no sound input matches {wanted!r}; there are {choices}")
