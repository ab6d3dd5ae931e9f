"""A sound card or hydrophone converter as a source."""

import queue
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from threading import Event
from typing import Any, NamedTuple

from otolith_dsp.arrays import Floats
from otolith_dsp.errors import OtolithError
from otolith_dsp.sources.devices import Device, portaudio
from otolith_dsp.sources.source import LIVE_BLOCK_S, Gap, Status, Take

# The driver's buffer, which has to cover any pause of the interpreter.
_LATENCY_S = 0.2
# How far processing may fall behind: 60 MB at 8 channels of 384 kHz.
_QUEUE_S = 5.0
# Ten driver buffers without a sample is no longer a hiccup.
_DEAD_AFTER_S = 2.0
# Sound servers and ALSA plugins claim 32 or more channels, whatever lies behind them.
_MOST_REAL_CHANNELS = 31
# A driver may report its crystal's true rate; a larger difference is another rate.
_RATE_TOLERANCE = 1e-4


class _Captured(NamedTuple):
    samples: Floats
    arrived_s: float
    after_loss: bool


class SoundCard:
    """Captures from when it is made until `close`, at exactly the rate asked for.

    `rate_hz` defaults to the device's own. `channels` are the numbers, from 1, that must be there.
    """

    def __init__(
        self, device: Device, rate_hz: float | None = None, channels: Sequence[int] = ()
    ) -> None:
        self.device = device
        self.rate_hz = rate_hz or self.device.default_rate_hz
        available, needed = self.device.channel_count, max(channels, default=1)
        if needed > available:
            raise OtolithError(f"{self.device.name} has no channel {needed}: it has {available}")
        # Opening all that a card has keeps its driver from mixing them down.
        self.channel_count = available if available <= _MOST_REAL_CHANNELS else needed
        self._queue: queue.Queue[_Captured] = queue.Queue(round(_QUEUE_S / LIVE_BLOCK_S))
        self._dropping = False
        self._next: _Captured | None = None
        self._heard_s = 0.0
        self._stream = self._open()

    def _open(self) -> Any:
        sounddevice = portaudio()
        refusal = (
            f"{self.device.name} cannot record {self.channel_count} channel(s)"
            f" at {self.rate_hz:g} Hz"
        )
        try:
            stream = sounddevice.InputStream(
                device=self.device.index,
                samplerate=self.rate_hz,
                channels=self.channel_count,
                dtype="float32",
                blocksize=round(LIVE_BLOCK_S * self.rate_hz),
                latency=_LATENCY_S,
                callback=self._on_audio,
            )
            if abs(stream.samplerate / self.rate_hz - 1) > _RATE_TOLERANCE:
                offered_hz = stream.samplerate
                stream.close()
                raise OtolithError(f"{refusal}: it offers {offered_hz:g} Hz")
            stream.start()
        except sounddevice.PortAudioError as error:
            raise OtolithError(f"{refusal}: {error.args[0]}") from error
        return stream

    def close(self) -> None:
        """Never returns if the sound server is frozen."""
        self._stream.close()

    def _on_audio(self, samples: Floats, frames: int, times: Any, flags: Any) -> None:
        if self._dropping and not self._queue.empty():
            return  # one long gap spoils less than many short ones
        after_loss = self._dropping or flags.input_overflow
        try:
            self._queue.put_nowait(_Captured(samples.copy(), time.monotonic(), after_loss))
            self._dropping = False
        except queue.Full:
            self._dropping = True

    def takes(self, stop: Event) -> Iterator[Take | Gap | Status]:
        zero_s: float | None = None
        dead = False
        self._next = self._wait(stop)
        while not stop.is_set():
            if self._next is None:
                if not dead:
                    yield Status("dead", f"{self.device.name} has stopped delivering samples")
                dead = True
                self._next = self._wait(stop)
                continue
            began_s = self._next.arrived_s - len(self._next.samples) / self.rate_hz
            if zero_s is None:
                zero_s = began_s
            else:
                yield self._gap(max(self._heard_s, began_s - zero_s), dead)
            dead = False
            start_time = datetime.now(UTC) - timedelta(seconds=time.monotonic() - began_s)
            blocks = self._blocks(self._next, stop)
            yield Take(self.rate_hz, self.channel_count, blocks, None, self._heard_s, start_time)

    def _gap(self, end_s: float, dead: bool) -> Gap:
        start_s, self._heard_s = self._heard_s, end_s
        cause = "the input was dead" if dead else "the computer did not keep up"
        message = f"about {end_s - start_s:.2f} s of audio were lost: {cause}"
        reason = "dead_input" if dead else "overflow"
        return Gap(reason, message, start_s=round(start_s, 6), end_s=round(end_s, 6))

    def _blocks(self, first: _Captured, stop: Event) -> Iterator[Floats]:
        samples = first.samples
        while True:
            self._heard_s += len(samples) / self.rate_hz
            yield samples
            self._next = self._wait(stop)
            if self._next is None or self._next.after_loss:
                return
            samples = self._next.samples

    def _wait(self, stop: Event) -> _Captured | None:
        try:
            return None if stop.is_set() else self._queue.get(timeout=_DEAD_AFTER_S)
        except queue.Empty:
            return None
