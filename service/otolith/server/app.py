"""The routes, put together behind the guard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI
from fastapi.security import HTTPBearer

from otolith.server.guard import Guard
from otolith.server.messages import message_schemas
from otolith.server.replies import Json, Problem, answer_errors, problems
from otolith.server.routes import (
    about,
    alarms,
    counts,
    detections,
    health,
    live,
    metrics,
    models,
    page,
    periods,
    pictures,
    stream,
    tables,
)
from otolith.server.served import Served
from otolith.server.subscribers import Subscribers

_DESCRIPTION = (
    "One station. Beside these routes, the websocket"
    " `/v1/stream?after=SEQ&label=&stream=&min_confidence=&levels=` sends each `StreamMessage`"
    " as JSON."
)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        schema["components"]["schemas"].update(
            message_schemas(), Problem=Problem.model_json_schema()
        )
        return schema


def create_app(served: Served, subscribers: Subscribers) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with subscribers.following():
            yield

    app = _App(
        title="Otolith",
        version=version("otolith"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        # FastAPI's documentation pages would load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        # A trace would carry the token of an address away with it.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        default_response_class=Json,
        responses=problems(403, 413, 414),
        generate_unique_id_function=lambda route: route.name,
    )
    app.add_middleware(Guard, access=served.access)
    answer_errors(app)
    # The guard checks the token; this only declares it.
    token = HTTPBearer(scheme_name="token", description="Or ?token=TOKEN", auto_error=False)
    closed = APIRouter(dependencies=[Depends(token)], responses=problems(401))
    for module in (detections, pictures, counts, tables, periods, alarms, models, about):
        closed.include_router(module.routes(served), prefix="/v1", responses=problems(422))
    closed.include_router(metrics.routes(served, subscribers))
    sockets = stream.routes(served, subscribers), live.routes(served)
    for router in (*sockets, closed, health.routes(served), page.routes()):
        app.include_router(router)
    return app
