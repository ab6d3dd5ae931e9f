"""Each alert rule's alarm, and a person's acknowledgement of it."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from otolith.alerts.alarms import Alarm
from otolith.server.parameters import NO_PARAMETERS
from otolith.server.replies import Json, problems
from otolith.server.served import Served


class AlarmList(BaseModel):
    alarms: list[Alarm]


class Acknowledgement(BaseModel, extra="forbid"):
    rule: str
    raised: int = Field(ge=0, strict=True, description="As it was shown. Later alerts still sound")


def alarm_list(served: Served) -> AlarmList:
    statuses = {listener.stream: listener.status for listener in served.station.listeners}
    return AlarmList(alarms=served.outbox.alarms.shown(statuses))


def routes(served: Served) -> APIRouter:
    router = APIRouter()

    @router.get("/alarms", response_model=AlarmList, dependencies=NO_PARAMETERS)
    def list_alarms() -> Json:
        return Json(alarm_list(served))

    @router.post(
        "/alarms/acknowledge",
        response_model=AlarmList,
        dependencies=NO_PARAMETERS,
        responses=problems(400),
    )
    def acknowledge_alarm(acknowledgement: Acknowledgement) -> Json:
        served.outbox.alarms.acknowledge(acknowledgement.rule, acknowledgement.raised)
        return Json(alarm_list(served))

    return router
