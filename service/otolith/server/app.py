"""The routes."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict

from fastapi import FastAPI, WebSocket, WebSocketDisconnect, status
from fastapi.responses import JSONResponse

from otolith.server.guard import OwnSiteOnly
from otolith.server.subscription import Subscription
from otolith.station.history import History
from otolith.station.listener import Listener
from otolith_dsp.errors import OtolithError

# The websocket protocol's limit.
_CLOSE_REASON_BYTES = 123


def create_app(
    history: History, listeners: Sequence[Listener], labels: Sequence[str], host: str
) -> FastAPI:
    news = asyncio.Event()

    def wake_subscribers() -> None:
        news.set()
        news.clear()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()

        def on_message() -> None:
            loop.call_soon_threadsafe(wake_subscribers)

        history.listeners.append(on_message)
        yield
        history.listeners.remove(on_message)

    # FastAPI's documentation pages would load their scripts from a CDN.
    app = FastAPI(title="Otolith", lifespan=lifespan, docs_url=None, redoc_url=None)
    app.add_middleware(OwnSiteOnly, host=host)

    @app.get("/healthz")
    async def health() -> JSONResponse:
        """200 while every stream is well, else 503."""
        healthy = all(listener.healthy for listener in listeners)
        streams = {
            listener.stream: {
                **asdict(listener.status),
                "heard_s": round(listener.heard_s, 3),
                "failed_inputs": listener.failed_inputs,
            }
            for listener in listeners
        }
        return JSONResponse({"healthy": healthy, "streams": streams}, 200 if healthy else 503)

    async def send_messages(websocket: WebSocket, wanted: Subscription, seq: int) -> None:
        # RuntimeError is uvicorn's word for a send that crossed the subscriber's close.
        with suppress(WebSocketDisconnect, RuntimeError):
            while True:
                messages = history.after(seq)
                for message in messages:
                    seq = message.seq
                    if wanted.wants(message):
                        await websocket.send_text(message.text)
                await (asyncio.sleep(0) if messages else news.wait())

    @app.websocket("/v1/stream")
    async def stream(websocket: WebSocket) -> None:
        latest_seq = history.last_seq
        await websocket.accept()
        try:
            streams = [listener.stream for listener in listeners]
            wanted = Subscription.parse(websocket.query_params, labels, streams)
        except OtolithError as error:
            reason = str(error).encode()[:_CLOSE_REASON_BYTES].decode(errors="ignore")
            await websocket.close(status.WS_1008_POLICY_VIOLATION, reason)
            return
        seq = latest_seq if wanted.after is None else wanted.after
        async with asyncio.TaskGroup() as tasks:
            sending = tasks.create_task(send_messages(websocket, wanted, seq))
            while (await websocket.receive())["type"] != "websocket.disconnect":
                pass
            sending.cancel()

    return app
