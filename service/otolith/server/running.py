"""Starting a station's server and its audio thread, and ending both cleanly."""

import asyncio
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Sequence

import uvicorn

from otolith.server.app import create_app
from otolith.server.guard import is_loopback
from otolith.station.history import History
from otolith.station.listener import Listener
from otolith_dsp.errors import OtolithError

logger = logging.getLogger("otolith")

# Longer than a dead sound card keeps the audio thread waiting.
_AUDIO_END_S = 4.0
# For the last detections to reach subscribers who keep up.
_LAST_MESSAGES_S = 0.1
# After this, a subscriber who does not read is cut off.
_GOODBYE_S = 1
# Subscribers have nothing to say.
_MOST_RECEIVED_BYTES = 1024

Job = Callable[[threading.Event], None]


def claim_port(host: str, port: int) -> socket.socket:
    """Listen at once, so that a busy port is refused before any slow work."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # TypeError: a name that cannot be encoded
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise OtolithError(
            f"cannot listen on {host} port {port}: {cause}; choose another --host or --port"
        ) from error
    # asyncio leaves Nagle's 40 ms delay on for sockets that it did not make.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


class StationServer(uvicorn.Server):
    """Serves until a signal arrives, a job fails, or `should_exit` is set."""

    def __init__(
        self, history: History, listeners: Sequence[Listener], labels: Sequence[str], host: str
    ) -> None:
        config = uvicorn.Config(
            create_app(history, listeners, labels, host),
            host=host,
            log_config=None,
            log_level=logging.ERROR,
            access_log=False,
            ws_max_size=_MOST_RECEIVED_BYTES,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=_GOODBYE_S,
        )
        super().__init__(config)
        self.url = ""
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._failure: Exception | None = None

    def run_with(self, listening: socket.socket, jobs: Sequence[Job]) -> None:
        """Each job gets a thread, and the event that tells it to stop."""
        host, port = self.config.host, listening.getsockname()[1]
        if not is_loopback(host):
            logger.warning("anyone who can reach %s can read this station's detections", host)
        self.url = f"ws://{f'[{host}]' if ':' in host else host}:{port}/v1/stream"
        logger.info("Subscribe at %s", self.url)
        # uvicorn ends by passing a signal on to the earlier handler; being stopped is no failure.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(self, "should_exit", True))
        self._threads = [threading.Thread(target=self._do, args=[j], daemon=True) for j in jobs]
        for thread in self._threads:
            thread.start()
        try:
            self.run([listening])
        finally:
            self._end_jobs()
        if self._failure is not None:
            raise self._failure

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.to_thread(self._end_jobs)
        await asyncio.sleep(_LAST_MESSAGES_S)
        await super().shutdown(sockets)

    def _do(self, job: Job) -> None:
        try:
            job(self._stop)
        except Exception as error:
            self._failure = error
            self.should_exit = True

    def _end_jobs(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join(_AUDIO_END_S)
            if thread.is_alive():
                # A frozen sound server would also hang PortAudio's clean-up at exit.
                logger.error("the input or output does not respond; ending without it")
                os._exit(1)
