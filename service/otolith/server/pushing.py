"""Websockets that send a console the present at a steady beat, and store nothing."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.websockets import WebSocket, WebSocketDisconnect

# A browser cannot see pings, so it tells a quiet stream from a lost one by these.
_IDLE, _IDLE_S = '{"type": "idle"}', 1.0
# The websocket protocol's limit.
_CLOSE_REASON_BYTES = 123


async def refuse(websocket: WebSocket, cause: str, code: int = WS_1008_POLICY_VIOLATION) -> None:
    await websocket.accept()  # a browser cannot read why a handshake failed
    reason = cause.encode(errors="replace")[:_CLOSE_REASON_BYTES]
    await websocket.close(code, reason.decode(errors="ignore"))


async def push(
    websocket: WebSocket, messages: Callable[[], Sequence[str | bytes]], every_s: float
) -> None:
    """Until the client leaves. `messages` runs on a thread, and not while the client lags."""

    async def send() -> None:
        sent_at_s = time.monotonic()
        # RuntimeError is uvicorn's word for a send that crossed the client's close.
        with suppress(WebSocketDisconnect, RuntimeError):
            while True:
                news = await asyncio.to_thread(messages)
                if not news and time.monotonic() - sent_at_s > _IDLE_S:
                    news = [_IDLE]
                for message in news:
                    kind = "text" if isinstance(message, str) else "bytes"
                    await websocket.send({"type": "websocket.send", kind: message})
                    sent_at_s = time.monotonic()
                await asyncio.sleep(every_s)

    await websocket.accept()
    async with asyncio.TaskGroup() as tasks:
        sending = tasks.create_task(send())
        while (await websocket.receive())["type"] != "websocket.disconnect":
            pass
        sending.cancel()
