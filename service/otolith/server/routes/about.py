"""What this station is."""

from importlib.metadata import version

from fastapi import APIRouter
from pydantic import BaseModel, Field

from otolith.server.parameters import NO_PARAMETERS
from otolith.server.replies import Json
from otolith.server.served import Served
from otolith.store import Usage


class About(BaseModel):
    name: str
    version: str
    store_uid: str = Field(description="`id` and `seq` count within one store")
    last_seq: int
    streams: list[str] = Field(description="Those running now")
    labels: list[str] = Field(description="What the running models can answer")
    known_streams: list[str] = Field(description="Every valid filter, earlier runs' included")
    known_labels: list[str] = Field(description="Likewise, with earlier models' and people's")
    unzoned_streams: list[str] = Field(
        description="Those with times of no known zone, which filters compare as if they were UTC"
    )
    storage: Usage


def routes(served: Served) -> APIRouter:
    station = served.station
    router = APIRouter()
    release = version("otolith")

    @router.get("/station", response_model=About, dependencies=NO_PARAMETERS)
    def describe_station() -> Json:
        about = About(
            name=served.name,
            version=release,
            store_uid=station.store.uid,
            last_seq=station.history.last_seq,
            streams=[listener.stream for listener in station.listeners],
            labels=station.labels,
            known_streams=sorted(served.streams()),
            known_labels=sorted(served.labels()),
            unzoned_streams=station.store.unzoned_streams(),
            storage=station.store.usage(),
        )
        return Json(about)

    return router
